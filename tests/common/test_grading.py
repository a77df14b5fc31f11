import math

import pytest

from bayescheck.common import grading
from bayescheck.common.thresholds import DEFAULT


@pytest.mark.parametrize(
    ("p_value", "status"),
    [(0.2, "pass"), (0.03, "note"), (0.005, "warn"), (0.0005, "fail"), (math.nan, "skipped")],
)
def test_a_test_alarms_at_its_share_of_the_rate(p_value, status):
    assert grading.of_test(p_value, 0.01, nominal=0.05) == status


@pytest.mark.parametrize(("size", "status"), [(0.01, "note"), (0.05, "warn"), (0.5, "fail")])
def test_a_small_misfit_is_graded_by_its_size(size, status):
    assert grading.of_test(1e-9, 0.01, size=grading.of_size(size, DEFAULT)) == status


def test_a_measurement_that_is_undefined_never_passes():
    assert [grading.above(x, warn=1, fail=2) for x in (0, 1.5, 3)] == ["pass", "warn", "fail"]
    assert [grading.below(x, warn=2, fail=1) for x in (3, 1.5, 0)] == ["pass", "warn", "fail"]
    assert grading.above(math.nan, warn=1) == grading.below(math.nan, warn=1) == "skipped"
