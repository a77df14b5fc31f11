import pytest
from fits import normal_mean, statuses

import bayescheck as bc


@pytest.mark.slow
def test_a_deep_audit_passes_a_sound_model_and_fails_a_broken_one():
    report = bc.audit(*normal_mean(), depth="deep", n_sims=100)
    assert report.verdict == "pass"
    for code in ("sbc", "coverage", "ppp"):
        assert statuses(report, f"calibration.{code}") == {"pass"}
    broken = bc.audit(*normal_mean(sigma=0.4), depth="deep", n_sims=100, only="calibration.ppp")
    assert statuses(broken, "calibration.ppp") & {"warn", "fail"}
