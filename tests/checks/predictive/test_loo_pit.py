import numpy as np
from fits import Regression, line, said, statuses
from scipy import stats

import bayescheck as bc


def test_loo_pit_matches_the_closed_form_and_catches_narrow_predictions():
    x, y = line(60)
    case = Regression(x, y)
    exact = []
    for row in range(60):
        mean, covariance = Regression(np.delete(x, row, 0), np.delete(y, row), draws=4).posterior()
        exact.append(
            stats.norm.cdf(y[row], x[row] @ mean, np.sqrt(1 + x[row] @ covariance @ x[row]))
        )
    found = bc.loo_pit(case.fit, case.model)
    np.testing.assert_allclose(found.pit, exact, atol=0.03)
    assert statuses(found, "predictive") == {"pass"}
    narrow = Regression(*line(200, noise=1.6))
    assert "too narrow" in said(bc.loo_pit(narrow.fit, narrow.model))


def test_loo_pit_is_graded_alone_as_in_the_audit():
    case = Regression(*line(200, noise=1.6))
    (alone,) = bc.loo_pit(case.fit, case.model).findings
    report = bc.audit(case.fit, case.model, only="predictive")
    assert alone in report.findings
    assert (alone.status, alone.variable, alone.direction) == ("warn", "y", 1)
    lenient = bc.Thresholds(misfit_warn=0.5, misfit_fail=0.9)
    assert statuses(bc.loo_pit(case.fit, case.model, thresholds=lenient), "predictive") == {"note"}
