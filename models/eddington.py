"""Eddington bias: faint sources far outnumber bright ones, so more scatter up past a flux limit
than down. A flat prior overstates the fluxes in a catalogue; the population's prior does not."""

import pymc as pm

import bayescheck as bc

LIMIT = 2.5

with pm.Model() as model:
    pm.Normal("measured", pm.Exponential("flux", 1), 1, observed=3.1)

with pm.Model() as naive:
    pm.Normal("measured", pm.Uniform("flux", 0, 30), 1, observed=3.1)


def catalogued(data):
    """Fit the model as it stands if the source passes the limit; else report nothing."""
    return {} if data["measured"] > LIMIT else None


def check():
    return [
        bc.coverage(m, "prior", n_sims=1500, simulator=model, select=catalogued)
        for m in (naive, model)
    ]


if __name__ == "__main__":
    print(*check(), sep="\n\n")
