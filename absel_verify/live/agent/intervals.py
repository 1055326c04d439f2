"""Intervals for a mean that hold however the returns are shaped, and whenever sampling stops.

To rule out a mean m of a variable that is at most b, bet a share of one's wealth on each sample
falling below m. If m is right, the wealth is a martingale, so by Ville's inequality it ever
reaches 1/α with chance at most α. One sample at b costs nearly all of a large stake, so equal
samples rule out a rare b only when there are many. See Waudby-Smith and Ramdas, "Estimating means
of bounded random variables by betting" (2024).
"""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import brentq

from absel_verify.simulation.spaces import Rows

# The wealth is split among these stakes. The largest is best where the samples hardly vary.
_STAKES = np.array([0.98, 0.6, 0.3, 0.12, 0.04, 0.012])
_SHARES = np.array([0.55, 0.13, 0.1, 0.1, 0.07, 0.05])


def upper_bound(samples: Rows, most: float, alpha: float) -> float:
    """The mean is above it with chance at most `alpha`, if no sample can be above `most`."""
    values, counts = np.unique(samples, return_counts=True)
    mean, most = float(samples.mean()), max(most, float(values[-1]))

    def evidence(against: float) -> float:
        gains = np.log1p(np.outer(_STAKES, (against - values) / (most - against)))
        return float(np.logaddexp.reduce(gains @ counts + np.log(_SHARES))) + math.log(alpha)

    near_most = mean + (most - mean) * (1 - 1e-6)
    if not mean < near_most < most or evidence(near_most) <= 0:
        return most
    return float(brentq(evidence, mean, near_most))


def lower_bound(samples: Rows, least: float, alpha: float) -> float:
    return 0.0 - upper_bound(-samples, -least, alpha)
