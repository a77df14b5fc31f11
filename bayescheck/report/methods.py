"""What each check did, in words for a paper."""

from bayescheck.report.document import Document

REFERENCES = {
    "Dunn and Smyth, 1996": "Randomized quantile residuals. JCGS 5(3).",
    "Gelman, Meng and Stern, 1996": "Posterior predictive assessment of model fitness via realized "
    "discrepancies. Statistica Sinica 6(4).",
    "Hjort, Dahl and Steinbakk, 2006": (
        "Post-processing posterior predictive p values. JASA 101(475)."
    ),
    "Kallioinen et al., 2024": "Detecting and diagnosing prior and likelihood sensitivity with "
    "power-scaling. Statistics and Computing 34.",
    "Modrák et al., 2023": (
        "Simulation-based calibration checking for Bayesian computation. Bayesian Analysis."
    ),
    "Säilynoja et al., 2025": "Posterior SBC. arXiv:2502.03279.",
    "Sivula et al., 2025": "Uncertainty in Bayesian leave-one-out cross-validation based model "
    "comparison. Bayesian Analysis.",
    "Talts et al., 2018": "Validating Bayesian inference algorithms with simulation-based "
    "calibration. arXiv:1804.06788.",
    "Tesso and Vehtari, 2026": "LOO-PIT predictive model checking. arXiv:2603.02928.",
    "Vehtari, Gelman and Gabry, 2017": "Practical Bayesian model evaluation using leave-one-out "
    "cross-validation and WAIC. Statistics and Computing 27.",
    "Vehtari et al., 2021": (
        "Rank-normalization, folding, and localization. Bayesian Analysis 16(2)."
    ),
    "Yao, Vehtari, Simpson and Gelman, 2018": (
        "Yes, but did it work? Evaluating variational inference. ICML."
    ),
    "Yao et al., 2018": (
        "Using stacking to average Bayesian predictive distributions. Bayesian Analysis 13(3)."
    ),
}
SENTENCES = {
    "convergence": (
        "Convergence was assessed by rank-normalised split R-hat and by bulk and tail effective "
        "sample sizes (Vehtari et al., 2021), and by the sampler's own diagnostics where stored."
    ),
    "approximation": (
        "The draws were compared with the model's density, by an exchange test and by the Pareto "
        "k of the posterior over a normal fitted to them (Yao, Vehtari, Simpson and Gelman, 2018)."
    ),
    "predictive": (
        "Fit was tested by posterior predictive discrepancies (Gelman, Meng and Stern, 1996) of "
        "quantile residuals (Dunn and Smyth, 1996), with a weighted Bonferroni correction."
    ),
    "loo_pit": (
        "Leave-one-out probability integral transforms were tested for uniformity (Tesso and "
        "Vehtari, 2026)."
    ),
    "loo": "Predictive accuracy was estimated by Pareto-smoothed leave-one-out cross-validation "
    "(Vehtari, Gelman and Gabry, 2017).",
    "waic": "WAIC was computed with the variance penalty (Vehtari, Gelman and Gabry, 2017).",
    "sensitivity": "Sensitivity to the top-level priors and to the likelihood was measured by "
    "power-scaling (Kallioinen et al., 2024).",
    "prior": "Data simulated from the priors were compared with the observed data.",
    "sbc": "The computation was validated by simulation-based calibration (Talts et al., 2018; "
    "Modrák et al., 2023), conditional on the observed data (Säilynoja et al., 2025).",
    "coverage": (
        "The frequentist coverage of the intervals was measured by simulation at a central draw."
    ),
    "calibrated": (
        "Posterior predictive p-values were calibrated by double simulation (Hjort, Dahl and "
        "Steinbakk, 2006)."
    ),
    "path": "The model was refitted over a range of powers of the likelihood.",
    "compare": (
        "Models were compared by leave-one-out cross-validation (Vehtari, Gelman and Gabry, "
        "2017), with paired standard errors (Sivula et al., 2025) and stacking weights (Yao et "
        "al., 2018)."
    ),
}


def paragraph(report: Document) -> str:
    opening = f"The checks were run with bayescheck {report.versions.get('bayescheck', '')}."
    ran = [section.key for section in report.sections if section.ran]
    judged = [f for f in report.findings if f.code == "convergence.approximation"]
    if judged:  # R-hat says nothing of an approximation.
        ran = [key for key in ran if key != "convergence"]
        ran += ["approximation"] * (judged[0].status != "skipped")
    if "only" in report.about:
        opening += f" The verdict covers only {report.about['only']}."
    return " ".join([opening, *(text for key, text in SENTENCES.items() if key in ran)])


def references(report: Document) -> list[str]:
    return [f"{key}. {rest}" for key, rest in REFERENCES.items() if key in paragraph(report)]
