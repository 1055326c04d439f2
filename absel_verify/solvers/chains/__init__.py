"""What a Markov chain earns."""
