"""The picture behind each kind of test."""

import numpy as np
from scipy import special

from bayescheck.checks.predictive.misfit.against import against_chart
from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.multiplicity import AdjustedTest
from bayescheck.checks.predictive.misfit.subjects import Subject
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.checks.predictive.outcomes.discrete import discrete_charts
from bayescheck.checks.predictive.outcomes.survival import survival_charts
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.checks.shared.residuals import FEW_DRAWS
from bayescheck.common.charts import Chart, mark
from bayescheck.data.covariates import Covariate
from bayescheck.graph.draws import evenly_spaced
from bayescheck.numerics import discrepancy as stat

# Judgements of what a reader will look through: plots of failed tests, and variables plotted.
MAX_REJECTIONS, MAX_VARIABLES = 8, 4


def charts(
    fitted: FittedModel, subjects: list[Subject], rejections: list[AdjustedTest]
) -> list[Chart]:
    """The plots of the failed tests, and then the usual ones for each variable."""
    found = [
        item.test.evidence.chart(item.subject.name)
        if item.test.evidence
        else pattern(item.subject.battery, item.subject.name, item.test)
        if item.test.against
        else quantiles(item.subject.battery, item.subject.name)
        for item in rejections[:MAX_REJECTIONS]
    ]
    for subject in subjects[:MAX_VARIABLES]:
        battery, name = subject.battery, subject.name
        found += discrete_charts(fitted, name, battery) + survival_charts(fitted, name, battery)
        if not battery.is_binary:
            found += [overlay(battery, name), quantiles(battery, name)]
        patterned = [test for test in subject.tests if test.against and not test.evidence]
        found += [pattern(battery, name, test) for test in patterned[:1]]
    return list({(chart.title, chart.xlabel, chart.ylabel): chart for chart in found}.values())


def overlay(battery: Battery, name: str) -> Chart:
    """The data's ECDF over those of the replicates."""
    y, replicates = battery.y, battery.residuals.replicates[:200]
    low, high = np.quantile(replicates[:, :5000], [0.002, 0.998])
    grid = np.unique(np.append(np.quantile(y, np.linspace(0, 1, 150)), [low, high]))
    shares = [np.searchsorted(np.sort(row), grid, "right") / len(y) for row in (y, *replicates)]
    steps = np.repeat(grid, 2)[1:]
    data, lower, upper = (
        np.repeat(v, 2)[:-1] for v in (shares[0], *np.quantile(shares[1:], [0.025, 0.975], axis=0))
    )
    marks = [
        mark("band", steps, lower, upper, label="95% of replicates"),
        mark("line", steps, data, label="data", tone="alarm"),
    ]
    caption = "Healthy: the data's line stays inside the band of replicated data sets."
    return Chart(f"Data and replicates: {name}", caption, name, "share at or below", marks)


def quantiles(battery: Battery, name: str) -> Chart:
    """A normal quantile plot of the residuals."""
    z = battery.residuals.z
    ordered = np.sort(z[:1] if battery.residuals.pooled else z[:FEW_DRAWS], axis=1).mean(axis=0)
    n = len(ordered)
    ranks = np.unique(
        np.r_[evenly_spaced(n, 300), np.arange(min(n, 30)), n - 1 - np.arange(min(n, 30))]
    )
    expected = special.ndtri((ranks + 0.5) / n)
    band = [special.ndtri(special.betaincinv(ranks + 1, n - ranks, q)) for q in (0.005, 0.995)]
    marks = [
        mark("band", expected, *band, label="99% range"),
        mark("points", expected, ordered[ranks]),
    ]
    caption = "Healthy: the points follow the band. Ends that bend away mean wrong tails or skew."
    return Chart(f"Residual quantiles: {name}", caption, "expected", "residual", marks)


def pattern(battery: Battery, name: str, test: Test) -> Chart:
    """The residuals against whatever the test looked at, with their binned means."""
    covariate, z = test.against[0], battery.residuals.typical
    title = f"{name} against {covariate.name}"
    if test.kind == "interaction":
        other = test.against[1]
        product = stat.unit(covariate.values) * stat.unit(other.values) * len(z)
        covariate = Covariate(f"{covariate.name} times {other.name}, standardised", product)
    if test.kind == "group_slopes":
        other = test.against[1]
        z = z * stat.unit(other.values) * np.sqrt(len(z))
        return against_chart(title, covariate, z, f"residual times {other.name}, standardised")
    if "spread" in test.kind:
        return against_chart(title, covariate, np.abs(z), "size of residual", np.abs(z).mean())
    return against_chart(title, covariate, z, "residual")
