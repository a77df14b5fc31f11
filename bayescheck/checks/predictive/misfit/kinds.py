"""The kinds of misfit, and how they divide the false-alarm budget."""

from bayescheck.checks.predictive.dependence.selection import DEPENDENCE_KINDS
from bayescheck.checks.predictive.misfit.tests import MEAN, NOISE, Kind
from bayescheck.checks.predictive.outcomes.rounded import ROUNDING_KINDS
from bayescheck.checks.predictive.outcomes.survival import SURVIVAL_KINDS

# The weights are a judgement: a kind that divides its share among many tests gets more. They
# move power between kinds; any weights keep the false-alarm rate.
KINDS = {
    "bias": Kind(0.3, MEAN),
    "dispersion": Kind(1, NOISE),
    "outlier": Kind(0.7, NOISE),
    "skew": Kind(0.8, NOISE),
    "tails": Kind(0.7, NOISE),
    "zeros": Kind(1, NOISE),
    "bounds": Kind(0.3, NOISE),
    "trend": Kind(1.2, MEAN),
    "curvature": Kind(2, MEAN),
    "calibration": Kind(2, MEAN),
    "interaction": Kind(1.5, MEAN),
    "spread": Kind(2, NOISE),
    "groups": Kind(0.7, MEAN),
    "group_spread": Kind(0.5, NOISE),
    "group_slopes": Kind(1.6, MEAN),
    **DEPENDENCE_KINDS,
    **SURVIVAL_KINDS,
    **ROUNDING_KINDS,
    "effects": Kind(3, "the group effects"),
}
