"""The theorems and the experiments of van Seijen, Whiteson and Kester."""
