"""A report as plain data: findings, tables and charts. Every format is drawn from it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bayescheck.common.charts import Chart
from bayescheck.common.findings import Finding, Verdict, worst_first
from bayescheck.common.result import Result
from bayescheck.common.tables import Table
from bayescheck.common.text import plural

ECHOES = ("predictive.loo_pit", "calibration.ppp")
"""Alarms that any misfit sets off."""


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    findings: list[Finding]
    table: Table = field(default_factory=Table)
    charts: list[Chart] = field(default_factory=list)

    @classmethod
    def of(cls, key: str, result: Result, title: str = "") -> "Section":
        return cls(key, title or result.title, result.findings, result.shown_table(), result.charts)

    @property
    def ran(self) -> bool:
        return bool(self.table.rows) or any(f.status != "skipped" for f in self.findings)

    @property
    def status(self) -> str:
        statuses = [finding.status for finding in worst_first(self.findings)]
        return next((s for s in statuses if s != "skipped" or not self.ran), "")


@dataclass(frozen=True, repr=False)
class Document:
    """`about` records the draws, the settings and the seed, and `versions` the software."""

    title: str
    verdict: Verdict
    sections: list[Section]
    about: dict[str, str]
    versions: dict[str, str]
    inputs: tuple[Path, ...] = field(default=(), compare=False)
    """The files that were read, which are never written over."""

    @property
    def findings(self) -> list[Finding]:
        """Worst first."""
        return worst_first(finding for section in self.sections for finding in section.findings)

    @property
    def is_comparison(self) -> bool:
        return any(section.key == "compare" for section in self.sections)

    @property
    def banner(self) -> str:
        """A sound ranking is no pass for the models in it."""
        return "RANKED" if self.is_comparison and self.verdict == "pass" else self.verdict.upper()

    @property
    def headline(self) -> str:
        if self.is_comparison and self.verdict == "pass":
            return "The estimates are reliable. Even the best model may misfit: audit it."
        counts = {s: sum(f.status == s for f in self.findings) for s in ("fail", "warn", "skipped")}
        left = f" {plural(counts['skipped'], 'check')} did not run." if counts["skipped"] else ""
        if "only" in self.about:
            left = f" Only these were checked: {self.about['only']}."
        warnings = plural(counts["warn"], "warning")
        return {
            "fail": (
                f"Do not rely on this fit yet: {plural(counts['fail'], 'failure')}, {warnings}."
            ),
            "warn": f"Usable with care: {warnings}.",
            "incomplete": "No verdict: a check that it needs could not run, or cannot be trusted.",
            "pass": "No check found a fault.",
        }[self.verdict] + left

    @property
    def leading(self) -> list[list[Finding]]:
        """What the reader must see, grouped by cause. The worst finding is first."""
        shown = [f for f in self.findings if f.is_alarm or f.code == "loo.compare"]
        if self.verdict == "incomplete":
            shown += [
                f
                for f in self.findings
                if f.status == "skipped" or (f.code == "input.invalid" and not f.is_alarm)
            ]
        groups: dict[Any, list[Finding]] = {}
        misfit = next((f.cause for f in shown if f.family == "predictive" and f.cause), "")
        for position, finding in enumerate(shown):
            cause = finding.cause or (misfit if finding.code in ECHOES else "")
            groups.setdefault(cause or position, []).append(finding)
        return list(groups.values())
