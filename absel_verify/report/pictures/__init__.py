"""Pictures for the HTML report, as SVG. Import these modules only when drawing."""
