from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
from fits import Regression, hierarchy_draws, line, tree
from scipy import special, stats

import bayescheck as bc
from bayescheck.checks.cross_validation import scores
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.numerics.bridge import FAILED
from bayescheck.refit.ratios import BridgeReference

ROWS = np.arange(40)


@pytest.fixture(scope="module")
def outlier():
    """One far outlier at high leverage. Sharing the case shares its compiled model."""
    x, y = line()
    x[25, 1], y[25] = 5, -15
    exact = Regression(x, y)
    return exact, FittedModel(exact.fit, exact.model)


@pytest.mark.parametrize("repair", [True, "refit"])
def test_loo_with_a_far_outlier(outlier, repair):
    exact, case = outlier
    expected = [exact.held_out(row, np.delete(ROWS, row)) for row in ROWS]
    assert abs(bc.loo(case, repair=False).pointwise[25] - expected[25]) > 10
    found = bc.loo(case, repair=repair)
    assert found.reliable
    assert found.method[25] == ("refit" if repair == "refit" else "moment matching")
    assert np.all(np.abs(found.pointwise - expected) < 5 * found.pointwise_mcse + 0.01)


def test_groups_and_folds(outlier):
    (exact, case), labels = outlier, ROWS // 8
    expected = [exact.held_out(ROWS[labels == g], ROWS[labels != g]) for g in range(5)]
    np.testing.assert_allclose(bc.loo(case, groups=labels).pointwise, expected, atol=0.2)
    expected = [exact.held_out(row, ROWS[labels != labels[row]]) for row in ROWS]
    for options in ({"folds": labels}, {"groups": labels, "k": 5}):
        found = bc.kfold(case, **options)
        np.testing.assert_allclose(found.pointwise, expected, atol=0.2)
        assert found.reliable
    with pytest.raises(bc.InputError, match="different things"):
        bc.compare({"rows": bc.loo(case), "groups": found})


def test_one_seed_gives_one_result_on_any_workers(outlier):
    results = []
    for workers in (1, 3):
        with ThreadPoolExecutor(workers) as pool:
            results.append(bc.kfold(outlier[1], k=4, stratify=ROWS % 2, executor=pool))
    np.testing.assert_array_equal(results[0].pointwise, results[1].pointwise)
    assert bc.kfold(outlier[1], k=4, seed=1).elpd != results[0].elpd
    assert len(bc.compare({"a": results[0], "b": bc.loo(outlier[1])}).table) == 2


def test_leave_future_out(outlier):
    exact, case = outlier
    found = bc.lfo(case)
    np.testing.assert_allclose(
        found.pointwise, [exact.held_out(t, ROWS[:t]) for t in ROWS[10:]], atol=0.25
    )
    assert found.reliable
    assert bc.compare({"a": found, "b": found}).table["elpd_diff"].max() == 0


def test_a_held_out_groups_own_effect_is_integrated_out():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(6), 5)
    y = rng.normal(rng.normal(0, 2, 6)[groups])
    posterior = hierarchy_draws(
        y.reshape(6, 5).mean(axis=1), np.full(6, 5**-0.5), 4000, rng, 5, 3, 20
    )
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 3), shape=6)
        pm.Normal("y", theta[groups], 1, observed=y)

    def log_evidence(rows):
        same, taus = groups[rows, None] == groups[rows], np.linspace(0.02, 15, 200)
        normals = [
            stats.multivariate_normal(cov=25 + t**2 * same + np.eye(len(same))) for t in taus
        ]
        return special.logsumexp([normal.logpdf(y[rows]) for normal in normals] - taus**2 / 18)

    case, rest = (
        FittedModel(tree(posterior=posterior), model),
        [log_evidence(groups != g) for g in range(6)],
    )
    found = bc.loo(case, groups=groups)
    np.testing.assert_allclose(
        found.pointwise, log_evidence(groups >= 0) - np.array(rest), atol=0.2
    )
    assert found.reliable
    firsts = [log_evidence((groups != g) | (np.arange(30) == 5 * g)) - rest[g] for g in range(6)]
    np.testing.assert_allclose(bc.kfold(case, k=6, groups=groups).pointwise[::5], firsts, atol=0.15)


def test_a_failed_repair_warns_even_at_a_moderate_k(outlier, monkeypatch):
    monkeypatch.setattr(scores, "DECISIVE_K", np.inf)
    assert bc.loo(outlier[1], repair=False).findings[0].status == "note"
    monkeypatch.setattr(BridgeReference, "matched", lambda *_: FAILED)
    assert bc.loo(outlier[1], repair="match").findings[0].status == "warn"


def test_refits_are_counted_by_sampler(outlier):
    found = bc.kfold(outlier[1], k=4)
    assert sum(found.samplers.values()) == found.n_refits >= 4
    assert bc.loo(outlier[1], repair=False).samplers == {}
