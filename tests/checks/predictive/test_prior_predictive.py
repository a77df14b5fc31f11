import pandas as pd
import pytest
from fits import normal_mean

import bayescheck as bc


def test_a_model_alone_gives_what_it_gives_with_its_fit():
    fit, model = normal_mean(prior=(-9, 0.5))
    expected = bc.prior_predictive(fit, model)
    for found in (bc.prior_predictive(model), bc.prior_predictive(model=model)):
        pd.testing.assert_frame_equal(found.table, expected.table)
        assert found.findings == expected.findings
    assert expected.findings[0].remedy == bc.Remedy("widen_prior", "y")
    assert expected.findings[0].direction == 1


def test_swapped_or_missing_arguments_are_refused():
    fit, model = normal_mean()
    for arguments in ((model, fit), ()):
        with pytest.raises(bc.InputError, match=r"prior_predictive\(fit, model\)"):
            bc.prior_predictive(*arguments)
