"""The experiments of van Seijen, Whiteson and Kester, run again beside the paper's figures."""

from absel_verify.regression.experiments.reproduction import ReproduceResult, reproduce

__all__ = ["ReproduceResult", "reproduce"]
