"""A comparison of models as a report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bayescheck.auditor.record import versions
from bayescheck.auditor.verdict import verdict_of
from bayescheck.checks.cross_validation.compare import compare
from bayescheck.checks.shared.fitted import SEED
from bayescheck.common.text import listing
from bayescheck.common.thresholds import DEFAULT, Thresholds
from bayescheck.report.document import Section
from bayescheck.report.report import Report


def comparison_report(
    models: Mapping[str, Any],
    *,
    bayes_factors: bool = False,
    thresholds: Thresholds = DEFAULT,
    seed: int = SEED,
) -> Report:
    """Compare models as `compare` does, in a report that can be saved.

    Parameters
    ----------
    models : mapping
        By name: a fit, a ``(fit, model)`` pair, or a result of `loo`, `waic`, `kfold` or `lfo`.
    bayes_factors : bool, default False
        Whether to add log Bayes factors, which need the pairs.
    thresholds : Thresholds, optional
        The cut-offs to grade against.
    seed : int, default 0
        Seeds any refits.

    Returns
    -------
    Report
        The ranking, then each model's cross-validation. Its verdict is on the ranking's
        reliability, not on the models' fit.

    References
    ----------
    Sivula, Magnusson, Matamoros and Vehtari (2025). Uncertainty in Bayesian leave-one-out
    cross-validation based model comparison. Bayesian Analysis.

    Examples
    --------
    >>> bc.comparison_report({"line": (fit, model), "flat": (null_fit, null_model)}).banner
    'RANKED'
    """
    found = compare(models, bayes_factors=bayes_factors, thresholds=thresholds, seed=seed)
    sections = [Section.of("compare", found)]
    for name in found.table.index:
        own = Section.of("model", found.results[name], f"Cross-validation of {name}")
        # Their alarms are already among the comparison's.
        findings = [replace(f, status="note") if f.is_alarm else f for f in own.findings]
        sections.append(replace(own, findings=findings))
    title, verdict = f"Comparison of {listing(found.table.index)}", verdict_of(found.findings)
    return Report(title, verdict, sections, {"seed": str(seed)}, versions())
