"""Pictures and summaries for binary outcomes and counts."""

from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.shared.fitted import FittedModel
from bayescheck.common.charts import Chart
from bayescheck.common.findings import Finding


def discrete_charts(fitted: FittedModel, name: str, battery: Battery) -> list[Chart]:
    """The pictures that suit the variable, if it is binary or a count."""
    return []


def discrete_findings(fitted: FittedModel, name: str, battery: Battery) -> list[Finding]:
    """Summaries that are no tests."""
    return []
