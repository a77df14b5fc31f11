"""How large a misfit is, apart from how sure. Rows that hold no information do not dilute it."""

import numpy as np
from scipy import special

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import Test

# The share of correct data sets in which some row, or group, lies further out than chance allows.
BY_CHANCE = 0.05
# A normal tail probability underflows not far beyond this.
FAR_Z = 35.0


def misfit_size(battery: Battery, test: Test) -> float:
    """In residual standard deviations; for rare events, in half the change of the log odds."""
    if test.evidence:
        return test.evidence.size
    rows = battery.rare.effective_rows if battery.rare else battery.n
    overall = abs(test.z) / np.sqrt(rows)
    if test.kind in ("groups", "group_slopes") and test.against and test.z > 0:
        # Many small groups give a modest z-score even when they explain much of the variance.
        overall = max(overall, np.sqrt(max(_chi_squared(test) - _dof(test), 0) / rows))
    if test.kind == "outlier":
        return max(overall, np.abs(battery.residuals.typical).max() - _largest(battery.n))
    if test.kind == "groups":
        return max(overall, _worst_group(battery, test.against[0].distinct[1]))
    if test.kind == "trend" and test.against and len(test.against[0].distinct[0]) == 2:
        # Half the difference between the two levels, however few rows one of them has.
        share = test.against[0].distinct[1].mean()
        return overall / np.sqrt(4 * share * (1 - share))
    return overall


def elpd_gain(test: Test) -> float:
    """About what the missing term would add to the elpd: half its chi-squared, less its cost."""
    return max(_chi_squared(test) / 2 - _dof(test), 0)


def _dof(test: Test) -> int:
    """The number of parameters that the missing term has."""
    if not test.kind.startswith("group"):
        return 1
    return max(int(np.sum(np.bincount(test.against[0].distinct[1]) > 1)) - 1, 1)


def _chi_squared(test: Test) -> float:
    """The chi-squared that has the test's p-value. Far out, it grows as the square of z."""
    dof = _dof(test)
    if test.two_sided:
        return test.z**2
    return float(special.chdtri(dof, special.ndtr(-min(test.z, FAR_Z)))) + max(
        test.z**2 - FAR_Z**2, 0
    )


def _largest(count: int) -> float:
    """The size that the largest of so many standard normals seldom exceeds."""
    return -special.ndtri(BY_CHANCE / (2 * count))


def _worst_group(battery: Battery, codes: np.ndarray) -> float:
    """Half the offset of the group that is furthest out, less what chance accounts for."""
    roots, residuals = np.sqrt(np.bincount(codes)), battery.residuals.typical
    z = np.bincount(codes, residuals - residuals.mean()) / roots
    return float(np.max((np.abs(z) - _largest(len(roots))) / roots) / 2)
