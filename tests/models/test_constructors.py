import numpy as np
import pandas as pd
import pytest
from fits import SCHOOLS, model_file, said, sample, statuses, tree
from scipy import special, stats

import bayescheck as bc
from bayescheck.graph.opening import open_model

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]


def log_density(model, **values):
    graph, draws = open_model(model), {k: np.array([v]) for k, v in values.items()}
    return graph.expressions.log_density(list(graph.roles.terms), draws)[0]


def check_quantiles(draws, exact):
    """The exact quantiles must cut off the right shares, within Monte Carlo error."""
    np.testing.assert_allclose([np.mean(draws < value) for value in exact], LEVELS, atol=0.025)


def test_bioassay():
    names = model_file("bioassay")
    fit, data = sample(names["model"], 4000), names["data"]
    slope = fit["posterior"]["coef"].sel(term="log_dose").values
    check_quantiles(slope * 2 * np.repeat(data.log_dose, 5).std(), [2.82, 4.94, 7.22, 10.56, 17.48])
    orderings = np.log(special.comb(5, data.deaths)).sum()
    assert bc.evidence(fit, names["model"]).log_evidence - orderings == pytest.approx(
        -10.832, abs=0.05
    )
    chance = names["model"].predict(fit, {"log_dose": [0.0]})["mean"][0]
    assert chance == pytest.approx(special.expit(fit["posterior"]["coef"][..., 0]).mean())
    assert not statuses(bc.estimates(fit, names["model"]), "sensitivity.separation")


def test_separation():
    names = model_file("separation")
    fit = sample(names["model"], 4000)
    assert fit["sample_stats"]["diverging"].mean() < 0.02
    check_quantiles(
        fit["posterior"]["scaled_coef"].sel(term="x").values, [10.97, 32.8, 92.5, 292, 1830]
    )
    assert bc.evidence(fit, names["model"]).log_evidence == pytest.approx(-4.788, abs=0.05)
    report = bc.audit(fit, names["model"], "quick")
    assert report.findings[0].code == "sensitivity.separation"
    assert "Heavy tails" in said(report)
    assert np.isnan(bc.estimates(fit, names["model"]).table.loc["coef[x]", "mean"])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "y": rng.integers(2, size=60),
            "x": rng.normal(50, 9, 60),
            "g": rng.choice(["a", "b:c", "d"], 60),
            "flag": rng.integers(2, size=60) * 3,
        }
    )


@pytest.mark.parametrize("df", [1, 7])
def test_inputs_are_scaled_before_they_interact(table, df):
    model = bc.models.logistic("y ~ x * flag + g + x:g", table, df=df)
    x, flag = (table.x - table.x.mean()) / (2 * table.x.std()), (table.flag - table.flag.mean()) / 3
    b, d = ((table.g == level) - (table.g == level).mean() for level in ("b:c", "d"))
    scaled = {
        "Intercept": 1,
        "x": x,
        "flag": flag,
        "g[T.b:c]": b,
        "g[T.d]": d,
        "x:flag": x * flag,
        "x:g[T.b:c]": x * b,
        "x:g[T.d]": x * d,
    }
    beta = dict(zip(model.coords["term"], np.linspace(-1, 1.5, 8), strict=True))
    chance = special.expit(sum(beta[term] * column for term, column in scaled.items()))
    expected = stats.bernoulli.logpmf(table.y, chance).sum()
    expected += stats.t.logpdf(list(beta.values()), df, scale=[10] + [2.5] * 7).sum()
    assert log_density(model, scaled_coef=list(beta.values())) == pytest.approx(expected)


def test_tables_as_users_have_them(table):
    expected = log_density(
        bc.models.logistic("y ~ x + g + flag", table), scaled_coef=np.arange(5.0)
    )
    messy = pd.DataFrame(
        {
            "x": table.x.astype("Float64"),
            "flag": (table.flag > 0).astype("boolean"),
            "the group": pd.Categorical(table.g, ["a", "b:c", "d", "unused"]),
            "notes": None,
        }
    ).set_axis([7] * 60)
    for outcome in (
        table.y == 1,
        table.y.map({0: "No ", 1: "yes"}),
        table.y.astype("Int64"),
        table.y * 1.0,
    ):
        data = messy.assign(**{"did it": outcome.array})
        model = bc.models.logistic("`did it` ~ x + `the group` + flag", data)
        assert log_density(model, scaled_coef=np.arange(5.0)) == pytest.approx(expected)


def test_the_ways_to_write_counts_agree():
    data = model_file("bioassay")["data"]
    formulas = [
        ("deaths", 5),
        ("deaths", "n"),
        ("p(deaths, n)", None),
        ("cbind(deaths, n - deaths)", None),
    ]
    models = [
        bc.models.logistic(f"{left} ~ log_dose", data, trials=trials) for left, trials in formulas
    ]
    assert len({log_density(model, scaled_coef=[0.5, 3.0]) for model in models}) == 1


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("y ~ x", {"x": [np.nan] + [1.0] * 59}, "column x has 1 missing"),
        ("y ~ g", {"g": [" "] + ["a"] * 59}, "column g has 1 missing"),
        ("y ~ x", {"x": 2.0}, "x is constant"),
        ("y ~ g", {"g": "a"}, "g is constant"),
        ("y ~ x", {"x": [np.inf] + [1.0] * 59}, "finite"),
        ("y ~ x", {"x": [f"{i},5" for i in range(60)]}, "numbers as text"),
        ("y ~ x", {"y": range(60)}, "outcome y"),
        ("y ~ z", {}, "column z"),
        ("y ~ x +", {}, "formula"),
        ("x", {}, "outcome ~ inputs"),
        ("y ~ " + "*".join("x" * 30), {}, "crosses"),
    ],
)
def test_bad_tables_are_named(table, formula, change, message):
    with pytest.raises(bc.InputError, match=message):
        bc.models.logistic(formula, table.assign(**change))


def test_an_unseen_level_cannot_be_predicted(table):
    model, fit = bc.models.logistic("y ~ g", table), tree(posterior={"coef": np.ones((8, 3))})
    assert model.predict(fit, {"g": ["d"]})["mean"][0] == pytest.approx(special.expit(2))
    with pytest.raises(bc.InputError, match="never saw: e"):
        model.predict(fit, {"g": ["e"]})


def test_pooling_of_raw_groups():
    y, groups, z = np.array([1, 4, 2, 5, 0, 3]), list("bbaacc"), np.array([0.1, -0.4, 0.9])
    theta = (0.3 + 0.5 * z)[[1, 1, 0, 0, 2, 2]]
    priors = (
        stats.norm.logpdf(z).sum() + stats.norm.logpdf(0.3, 0, 2) + stats.halfnorm.logpdf(0.5, 0, 2)
    )
    counts = bc.models.pooling(y, groups=groups, trials=6, prior_scale=2)
    expected = priors + stats.binom.logpmf(y, 6, special.expit(theta)).sum()
    assert log_density(counts, mu=0.3, tau=0.5, z=z) == pytest.approx(expected)
    raw = bc.models.pooling(y, groups=groups, prior_scale=2)
    expected = (
        priors
        + stats.norm.logpdf(y, theta, 1.5).sum()
        + stats.halfnorm.logpdf(1.5, 0, 2.5 * y.std())
    )
    assert log_density(raw, mu=0.3, tau=0.5, z=z, noise=1.5) == pytest.approx(expected)


def test_on_off_channels_and_known_background():
    model = bc.models.on_off([12, 30], [8, 50], ratio=[1, 2], efficiency=[1, 0.5])
    b = np.array([7.0, 24.0])
    expected = stats.poisson.logpmf([12, 30, 8, 50], [11, 26, 7, 48]).sum()
    expected += stats.expon.logpdf([4, *b], scale=[50, 100, 100]).sum()
    assert log_density(model, s=4.0, b=b) == pytest.approx(expected)
    known = stats.poisson.logpmf(47, 24) + stats.expon.logpdf(4, scale=50)
    assert log_density(bc.models.on_off(47, background=20), s=4.0) == pytest.approx(known)


@pytest.mark.parametrize(
    "build",
    [
        lambda: bc.models.pooling(SCHOOLS[0], -SCHOOLS[1]),
        lambda: bc.models.pooling(SCHOOLS[0], SCHOOLS[1][:3]),
        lambda: bc.models.pooling(*SCHOOLS, pooling="half"),
        lambda: bc.models.pooling([3, 9], trials=5),
        lambda: bc.models.on_off(-1, 3),
        lambda: bc.models.on_off(1.5, 3),
        lambda: bc.models.on_off(1, 3, ratio=0),
        lambda: bc.models.on_off([1, 2], 3),
    ],
)
def test_bad_arguments(build):
    with pytest.raises(bc.InputError):
        build()
