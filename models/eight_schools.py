"""Coaching effects in eight schools (Rubin, 1981), partially pooled under flat priors."""

import pandas as pd

import bayescheck as bc

effects = pd.Series([28, 8, -3, 7, -1, 1, 18, 12], index=list("ABCDEFGH"))
errors = [15, 10, 16, 11, 9, 11, 10, 18]

model = bc.models.pooling(effects, errors, pooling="partial")
