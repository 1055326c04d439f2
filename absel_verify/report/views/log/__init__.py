"""The pages of results about a log."""
