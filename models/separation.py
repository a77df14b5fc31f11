"""x predicts y perfectly. The Cauchy prior keeps the posterior proper, but it has no mean."""

import pandas as pd

import bayescheck as bc

data = pd.DataFrame({"x": range(1, 21)}).assign(y=lambda table: table.x > 10)

model = bc.models.logistic("y ~ x", data)
