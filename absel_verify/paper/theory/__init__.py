"""The theorems of van Seijen, Whiteson and Kester as predicates, and running them on models."""
