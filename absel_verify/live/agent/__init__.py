"""What a trained agent loses without some of its sensors."""
