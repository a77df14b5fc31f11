import numpy as np
from fits import Regression, line

import bayescheck as bc


def test_findings_about_the_posterior():
    x, y = line()
    codes = ("sensitivity.identifiability", "sensitivity.uninformed", "loo.influence")
    far = np.r_[x[:-1], [[1, 8]]]
    for columns, code in (
        (x, None),
        (np.c_[x, x[:, 1]], codes[0]),
        (np.c_[x, 0 * y], codes[1]),
        (far, codes[2]),
    ):
        case = Regression(columns, y)
        assert {f.code for f in bc.estimates(case.fit, case.model).findings} == {code} - {None}
