"""Answering a question about a role on the command line."""

import numpy as np
import pytest
from fits import tree

from bayescheck.cli import main

Y = np.random.default_rng(0).normal(1, 1, 30)
MODEL = f"""
import pymc as pm

with pm.Model() as model:
    mu = pm.Normal("mu", 0, 10)
    pm.Normal("y", mu, 1, observed={Y.tolist()})
"""
POTENTIAL = '    pm.Potential("earlier study", -0.5 * (mu - 1) ** 2)\n'


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, extra in (("open", 1), ("plain", 0)):
        precision = 30.01 + extra
        mu = np.random.default_rng(0).normal((Y.sum() + extra) / precision, precision**-0.5, 2000)
        tree(posterior={"mu": mu}).to_netcdf(f"{name}.nc")
        (tmp_path / f"{name}.py").write_text(MODEL + POTENTIAL * extra)


def test_the_report_says_how_to_answer_and_the_answer_is_used(tmp_path, capsys):
    command = ["audit", "open.nc", "--model", "open.py", "--depth", "quick"]
    assert main(command) == 3
    shown = " ".join(capsys.readouterr().out.split())
    assert "--role 'earlier study=prior'" in shown
    assert 'roles = {"earlier study": "prior"}' in shown
    (tmp_path / "open.py").write_text(MODEL + POTENTIAL + 'roles = {"earlier study": "likelihood"}')
    assert main([*command, "--role", "earlier study=prior", "--json", "out.json"]) == 0
    assert "Scaled: mu, earlier study" in (tmp_path / "out.json").read_text()


def test_compare_gives_a_role_to_the_models_that_have_the_term(capsys):
    command = ["compare", "open.nc", "plain.nc", "--model", "open.py", "--model", "plain.py"]
    assert main(command) == 2
    assert "--role" in capsys.readouterr().err
    assert main([*command, "--role", "earlier study=prior"]) == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("open.py --role mu", "NAME=ROLE"),
        ("open.py --role nu=prior", "no model has"),
        ("open.py --role mu=data", "must be one of"),
        ("open.py --role mu=prior --role mu=group", "two roles"),
        ("open.nc --role mu=prior", "needs the model"),
    ],
)
def test_a_bad_role_is_refused_before_sampling(capsys, arguments, cause):
    assert main(["audit", *arguments.split()]) == 2
    message = capsys.readouterr().err
    assert cause in message
    assert "Sampling" not in message
