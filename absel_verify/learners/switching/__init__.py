"""The switching schemes of van Seijen, Whiteson and Kester. See docs/switching.md."""

from absel_verify.learners.switching.learner import SwitchingLearner, Training
from absel_verify.learners.switching.scheme import Scheme

__all__ = ["Scheme", "SwitchingLearner", "Training"]
