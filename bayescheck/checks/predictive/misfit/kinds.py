"""The kinds of misfit, and how they divide the false-alarm budget."""

from typing import NamedTuple


class Kind(NamedTuple):
    """A kind of misfit, whose findings have the code `predictive.<kind>`."""

    share: float
    """Its weight in the false-alarm budget, which its tests divide equally."""
    cause: str
    """The part of the model that is at fault."""


NOISE, MEAN, ORDER = "the shape of the noise", "the predictors", "the order of the data"
# The weights are a judgement: a kind that divides its share among many tests gets more. They
# move power between kinds; any weights keep the false-alarm rate.
KINDS = {
    "bias": Kind(0.3, MEAN),
    "dispersion": Kind(1, NOISE),
    "outlier": Kind(0.7, NOISE),
    "skew": Kind(1, NOISE),
    "tails": Kind(0.7, NOISE),
    "zeros": Kind(1, NOISE),
    "bounds": Kind(0.3, NOISE),
    "trend": Kind(1.5, MEAN),
    "curvature": Kind(2, MEAN),
    "calibration": Kind(2, MEAN),
    "interaction": Kind(1.8, MEAN),
    "spread": Kind(2.2, NOISE),
    "groups": Kind(1, MEAN),
    "group_spread": Kind(0.7, NOISE),
    "group_slopes": Kind(1.9, MEAN),
    "autocorrelation": Kind(1, ORDER),
    "shift": Kind(1, ORDER),
    "drift": Kind(0.8, ORDER),
    "effects": Kind(3, "the group effects"),
}
