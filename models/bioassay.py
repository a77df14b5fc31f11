"""Deaths among five animals at each of four doses (Racine and others, 1986)."""

import pandas as pd

import bayescheck as bc

data = pd.DataFrame({"log_dose": [-0.86, -0.30, -0.05, 0.73], "deaths": [0, 1, 3, 5], "n": 5})

model = bc.models.logistic("deaths ~ log_dose", data, trials="n")
