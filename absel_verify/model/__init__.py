"""The factored MDP: its rules and expressions, the model file, exact laws and sampling."""
