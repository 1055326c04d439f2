"""The pages of results about a trained agent."""
