"""MDPs with their states enumerated, in exact or floating-point numbers."""
