"""Pages on a terminal, and as Markdown, HTML and JUnit XML."""
