"""The optimum of an enumerated MDP, under each criterion."""
