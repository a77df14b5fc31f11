"""The findings do not depend on how the table is written."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from fits import autoregressive, linear, tree

import bayescheck as bc

SITES, MONTHS = 10, 36
FAULTS = {
    None: lambda t, rng: 0,
    "groups": lambda t, rng: rng.normal(size=SITES)[t["site"].str[1:].astype(int)],
    "seasonality": lambda t, rng: np.sin(2 * np.pi * t["date"].dt.month / 12),
    "autocorrelation": lambda t, rng: autoregressive(rng, (SITES, MONTHS), 0.8).ravel(),
    "curvature": lambda t, rng: 0.5 * t["dose"] ** 2,
}
REWRITINGS = {
    "shuffled": lambda t: t.sample(frac=1, random_state=0),
    "recoded": lambda t: t.assign(arm=t["arm"].map({"a": "z", "b": "x", "c": "y"})),
    "shifted": lambda t: t.assign(y=t["y"] + 1000),
    "renamed": lambda t: t.assign(site=t["site"].map(lambda s: f"Town {7 * int(s[1:]) % SITES}")),
}


def panel(fault, rng):
    site, month = np.divmod(np.arange(SITES * MONTHS), MONTHS)
    table = pd.DataFrame(
        {
            "site": [f"S{s}" for s in site],
            "date": pd.date_range("2020-01-01", periods=MONTHS, freq="MS")[month],
            "arm": rng.choice(list("abc"), len(site)),
            "dose": rng.normal(size=len(site)),
        }
    )
    return table.assign(y=rng.normal(table["dose"] + FAULTS[fault](table, rng)))


def findings(table):
    found = bc.misfit(*linear(table["y"].to_numpy(), table["dose"].to_numpy()), data=table)
    return [(f.code, f.status, f.columns, f.direction) for f in found.findings]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_rewritten_table_gives_the_same_findings(fault):
    table = panel(fault, np.random.default_rng(0))
    expected = findings(table)
    assert expected[0][0] == f"predictive.{fault or 'fit'}"
    for name, rewrite in REWRITINGS.items():
        assert findings(rewrite(table)) == expected, name


@pytest.mark.parametrize("form", [lambda i: i + 5000, lambda i: [f"P{k}" for k in i]])
def test_subjects_are_clusters_even_if_most_were_seen_once(form):
    rng = np.random.default_rng(0)
    subject = rng.permutation(np.r_[np.arange(200), np.arange(60)])
    y = rng.normal(2 * rng.normal(size=200)[subject])
    first = bc.misfit(*linear(y), data=pd.DataFrame({"subject": form(subject)})).findings[0]
    assert (first.code, first.columns) == ("predictive.groups", ("subject",))


def test_many_fixed_effects_make_no_trend_along_the_fitted_values():
    rng, subject = np.random.default_rng(0), np.arange(300) // 3
    y = rng.normal(rng.normal(size=100)[subject])
    table = bc.misfit(*linear(y, np.eye(100)[subject, 1:])).table
    assert table.query("against == 'the fitted values'")["z"].abs().max() < 3


def test_bands_of_the_outcome_are_no_groups_but_distant_groups_are():
    rng, site = np.random.default_rng(0), np.arange(300) % 15
    y = rng.normal(size=300)
    bands = pd.DataFrame({"band": pd.qcut(y, 15).astype(str)})
    assert bc.misfit(*linear(y), data=bands).findings[0].code == "predictive.fit"
    sites = pd.DataFrame({"site": [f"S{7 * s % 15}" for s in site]})
    assert bc.misfit(*linear(y + 20 * site), data=sites).findings[0].code == "predictive.groups"


def test_categories_keep_the_tables_numbers():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.where(x > 0.5, 2, rng.integers(2, size=300))
    with pm.Model() as model:
        pm.Data("x", x)
        pm.Categorical("y", pm.Dirichlet("p", np.ones(3)), observed=y)
    fit = tree(posterior={"p": rng.dirichlet(1 + np.bincount(y), 400)})
    first = bc.misfit(fit, model, data=pd.DataFrame({"y": y + 11})).findings[0]
    assert "y is 13" in first.message
