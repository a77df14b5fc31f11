"""The manual's examples run, and it covers every code and public name."""

import re

import pytest
from fits import ROOT

import bayescheck as bc
from bayescheck.auditor.plan import PLAN
from bayescheck.checks.predictive.misfit.kinds import KINDS
from bayescheck.common.findings import FAMILIES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = rf"(?:{'|'.join(FAMILIES)})\.[a-z_]+"
# The codes of the checks that the audit does not run, and those that no one check owns.
NOT_CHOSEN = {
    f"{family}.{name}"
    for family, names in {
        "input": "invalid blind background",
        "predictive": "ppp",
        "loo": "kfold lfo criteria compare evidence bayes_factor",
        "sensitivity": "power evidence scale decision decision_scaled",
        "calibration": "set sensitivity tension bag bootstrap lrt wilks",
    }.items()
    for name in names.split()
}


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, start = {}, ROOT / "docs/start.md"
    for page in [start, *(page for page in PAGES if page != start)]:
        for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.S):
            exec(compile(block, f"{page.name}: {block[:40]}", "exec"), names)
    assert (tmp_path / "report.html").exists()


def test_the_manual_lists_exactly_the_codes_in_use():
    source = " ".join(path.read_text() for path in (ROOT / "bayescheck").rglob("*.py"))
    used = set(re.findall(f'"({CODE})[" ]', source)) | {f"predictive.{kind}" for kind in KINDS}
    assert set(re.findall(f"`({CODE})`", (ROOT / "docs/findings.md").read_text())) == used
    assert {code for check in PLAN for code in check.codes} == used - NOT_CHOSEN


def test_every_public_name_is_in_the_reference():
    text = (ROOT / "docs/reference.md").read_text()
    assert [name for name in bc.__all__ if not re.search(rf"`bc\.{name}\b", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
