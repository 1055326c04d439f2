"""The experiments of van Seijen, Whiteson and Kester, run again beside the paper's figures."""
