"""What every check on a learner runs on."""
