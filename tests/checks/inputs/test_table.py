"""The user's table reaches the checks, under its own names, or is refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from fits import line, said, straight_line, tree

import bayescheck as bc
from bayescheck.checks.shared.covariates import group_labels, predictors
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.errors import InputError

N = 120


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "rownames": np.arange(N) + 1,
            "y": rng.normal(size=N),
            "x": rng.uniform(1, 5, N),
            "age": rng.integers(20, 45, N),
            "subject": rng.permutation([f"P{i % 20 + 1}" for i in range(N)]),
            "arm": rng.choice(["a", "b", "c"], N),
            "date": pd.date_range("2020-01-01", periods=N).astype(str),
            "lon": rng.normal(size=N),
            "lat": rng.normal(size=N),
        }
    )


def paired(model, data=None, kinds=None):
    """Reading columns needs only draws of the right shape."""
    rng = np.random.default_rng(0)
    shapes = {rv.name: rv.type.shape for rv in model.free_RVs}
    fit = tree(posterior={n: rng.uniform(0.5, 0.9, (40, *s)) for n, s in shapes.items()})
    return FittedModel(fit, model, data=data, kinds=kinds)


def read(model, data=None, kinds=None, name="y"):
    fitted = paired(model, data, kinds)
    return {c.name: c for c in predictors(fitted, fitted.outcomes[name])}


def normal(y, mean=lambda: 0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a") + mean(), 1, observed=np.asarray(y))
    return model


def test_each_kind_is_read_and_labels_and_outcomes_are_left_out(table):
    found = read(normal(table.y), table.assign(logged=np.exp(table.y)))
    assert {name: c.kind for name, c in found.items()} == {
        "x": "measurement",
        "age": "measurement",
        "subject": "group",
        "arm": "category",
        "date": "time",
        "lon": "place",
        "lat": "place",
    }
    assert all(c.only_in_table and not c.used for c in found.values())
    assert [name for name, c in found.items() if c.is_grouping] == ["subject", "arm"]
    assert found["date"].origin == pd.Timestamp("2020-01-01")


def test_the_parts_of_a_date_make_one_time(table):
    days = pd.date_range("2019-11-20", periods=N, freq="5D")
    found = read(
        normal(table.y), pd.DataFrame({"year": days.year, "month": days.month, "day": days.day})
    )
    (time,) = (c for c in found.values() if c.is_time)
    assert set(np.diff(time.values)) == {5} and found["month"].is_grouping


def test_kinds_can_be_overridden(table):
    found = read(normal(table.y), table, {"age": "group", "x": "ignore"})
    assert found["age"].is_grouping and "x" not in found
    table.attrs["kinds"] = {"arm": "ignore"}
    assert "arm" not in read(normal(table.y), table)


def test_arrays_take_the_names_and_levels_of_their_columns(table):
    codes = pd.factorize(table.subject)[0]
    dummies = pd.get_dummies(table.arm, drop_first=True).to_numpy(float)

    def mean():
        terms = pm.Normal("u", shape=20)[codes] + dummies @ pm.Normal("d", shape=2)
        terms += pm.Normal("b") * (table.age.to_numpy() - 30) / 7
        return terms + pm.Normal("c") * np.log(table.x.to_numpy())

    found = read(normal(table.y, mean), table)
    assert {n for n, c in found.items() if c.used} == {"subject", "arm", "age", "x", "log(x)"}
    assert found["subject"].level(found["subject"].distinct[1][7]) == table.subject[7]
    bare = read(normal(table.y, mean))
    assert bare["the index of u"].is_grouping and not bare["the column multiplied by b"].is_grouping


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t[1:], "119 rows"),
        (lambda t: t[::-1], "another order"),
        (lambda t: t[::-1].rename(columns={"y": "response"}), "another order"),
        (lambda t: t.assign(y=t.y.where(t.index != 3, 9.0)), "in 1 row"),
        (lambda t: t.assign(y=t.x), "disagrees"),
    ],
)
def test_another_table_is_refused(table, change, cause):
    with pytest.raises(InputError, match=cause):
        paired(normal(table.y), change(table))


def test_a_column_is_used_through_its_logarithm_in_the_table(table):
    logged = np.log(table.x.to_numpy())
    found = read(normal(table.y, lambda: pm.Normal("b") * logged), table.assign(lx=logged))
    assert {name for name, c in found.items() if c.used} == {"x", "lx"}


def test_a_matrix_outcome_takes_a_wide_table(table):
    found = read(normal(table[["y", "x"]]), table)
    assert "x" not in found
    np.testing.assert_array_equal(found["age"].values, np.repeat(table.age, 2))


def test_censored_rows_in_a_potential_are_placed_by_their_indicator(table):
    time, event, x = table.x.to_numpy(), (table.y > 0).to_numpy(), table.lon.to_numpy()
    with pm.Model() as model:
        b = pm.Normal("b")
        pm.Exponential("y", pm.math.exp(b * x[event]), observed=time[event])
        rest = pm.Exponential.dist(pm.math.exp(b * x[~event]))
        pm.Potential("rest", pm.math.log1mexp(pm.logcdf(rest, time[~event])))
    data = pd.DataFrame({"time": time, "status": event, "dose": x, "age": table.age})
    assert {n: c.used for n, c in read(model, data).items()} == {"dose": True, "age": False}


def test_a_slice_of_a_function_reads_the_slice_of_its_data(table):
    t, month, y = np.arange(N) / 12, np.arange(N) % 12, table.y.to_numpy()
    found = []
    for inside in (True, False):
        with pm.Model() as model:
            b, s = pm.Normal("b"), pm.Normal("s", shape=12)
            mean = b * t[1:] + s[month[1:]] if inside else (b * t + s[month])[1:]
            pm.Normal("y", mean, 1, observed=y[1:])
        found.append({name: list(c.values) for name, c in read(model).items()})
    assert found[0] == found[1] and len(found[0]) == 2


def test_a_mediator_is_a_covariate_of_the_outcome_and_not_the_reverse(table):
    with pm.Model() as model:
        m = pm.Normal("m", pm.Normal("a"), 1, observed=table.x.to_numpy())
        pm.Normal("y", pm.Normal("b") * m, 1, observed=table.y.to_numpy())
    assert read(model)["m"].used
    assert list(read(model, table[["x", "y"]], name="m")) == []


def test_bambi_gives_its_frame_without_the_rows_that_it_dropped(table):
    import bambi

    table.loc[4, "x"] = np.nan
    model = bambi.Model("y ~ x + arm + (1|subject)", table, dropna=True)
    model.build()
    rng = np.random.default_rng(0)
    shapes = model.backend.model.eval_rv_shapes()
    draws = {v.name: rng.uniform(size=(40, *shapes[v.name])) for v in model.backend.model.free_RVs}
    for data in (None, table):
        fitted = FittedModel(tree(posterior=draws), model, data=data)
        outcome = fitted.outcomes["y"]
        found = {c.name: c for c in predictors(fitted, outcome)}
        assert {name for name, c in found.items() if c.used} == {"x", "arm", "subject"}
        subjects, own = list(table.subject.drop(4)), found["subject"]
        assert [own.level(at) for at in own.distinct[1]] == subjects
        assert list(group_labels(fitted, "y", outcome.points, "subject")) == subjects


def test_a_constructor_gives_its_frame(table):
    model = bc.models.logistic("y ~ x", table.assign(y=table.y > 0))
    fit = tree(posterior={"scaled_coef": np.random.default_rng(0).normal(size=(40, 2))})
    fitted = FittedModel(fit, model)
    found = {c.name: c.used for c in predictors(fitted, fitted.outcomes["y"])}
    assert found["x"] and not found["age"]


def test_the_audit_names_a_group_that_is_only_in_the_table(tmp_path):
    fit, model = straight_line()
    design, y = line(100)
    noise = y - design @ [1, 2] + np.random.default_rng(0).normal(0, 0.5, 100)
    clinics = np.random.default_rng(1).permutation(20)[noise.argsort().argsort() // 5]
    data = pd.DataFrame({"y": y, "clinic": clinics, "constant": 1})
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    report = bc.audit(fit, model, "quick", data=path)
    assert any(f.is_alarm and "clinic" in f.message for f in report.findings)
    (section,) = (s for s in report.sections if s.key == "columns")
    assert "constant" in said(section)
    with pytest.raises(InputError):
        report.to_html(path)
    assert bc.loo(fit, model, groups="clinic", data=data, repair=False).elpd == pytest.approx(
        bc.loo(fit, model, groups=clinics, repair=False).elpd
    )
    with pytest.raises(InputError, match="clinc"):
        bc.audit(fit, model, "quick", data=data, kinds={"clinc": "group"})


def test_a_recoded_or_derived_outcome_is_no_disagreement(table):
    merged = read(normal(1.0 * (table.arm == "b")), table.assign(y=table.arm).drop(columns="arm"))
    rate = read(normal(table.y / table.x), table)
    assert "y" not in merged and "y" not in rate and "age" in merged


def test_a_follow_up_time_and_its_indicator_are_no_covariates(table):
    time, event = table.x.to_numpy(), (table.y > 0).to_numpy()
    with pm.Model() as model:
        pm.Data("time", time)
        lifetime = pm.Exponential.dist(pm.HalfNormal("rate"))
        pm.Censored("y", lifetime, None, np.where(event, np.inf, time), observed=time)
    data = pd.DataFrame({"days": time * 365, "alive": ~event, "age": table.age})
    assert list(read(model)) == [] and list(read(model, data)) == ["age"]


def test_a_blinded_report_shows_only_names_and_kinds():
    fit, model = straight_line()
    data = pd.DataFrame({"dose": line(100)[0][:, 1]})
    report = bc.audit(
        bc.blind(fit, ["a", "b"], "a long passphrase", model), None, "quick", data=data
    )
    (section,) = (s for s in report.sections if s.key == "columns")
    assert [list(row) for row in section.table.rows] == [["dose", "measurement", "yes", "yes"]]


@pytest.mark.parametrize("seed", [1, 2])
def test_bambis_unused_subject_and_its_noisy_level_are_named_in_any_order(seed):
    import bambi

    rng, codes = np.random.default_rng(0), np.repeat(np.arange(1, 21), 15)
    y = rng.normal(size=20)[codes - 1] + rng.normal(size=300) * np.where(codes == 5, 5, 1)
    data = pd.DataFrame({"subject": [f"P{code}" for code in codes], "y": y})
    sigma = y.std() * np.sqrt(300 / rng.chisquare(299, 400))
    fit = tree(posterior={"Intercept": rng.normal(y.mean(), sigma / 300**0.5), "sigma": sigma})
    result = bc.misfit(fit, bambi.Model("y ~ 1", data.sample(frac=1, random_state=seed)))
    messages = {finding.code: finding.message for finding in result.findings}
    assert "subject" in messages["predictive.groups"]
    assert "P5" in messages["predictive.group_spread"]
