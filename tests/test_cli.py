"""The command line: exit statuses, files and messages."""

import json
import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
from fits import ROOT, SCHOOLS, normal_mean, sample

import bayescheck as bc
from bayescheck.cli import main

MODEL = """
import pymc as pm

def model():
    with pm.Model() as made:
        pm.Normal("y", pm.Normal("mu", 0, 10), 1, observed={})
    return made
"""


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit, _ = normal_mean()
    y = fit.observed_data["y"].to_numpy()
    fit.to_netcdf("good.nc")
    fit.drop_nodes("posterior_predictive").to_netcdf("bare.nc")
    normal_mean(y, sigma=0.3)[0].to_netcdf("bad.nc")
    normal_mean(y, draws=300)[0].to_netcdf("short.nc")
    (tmp_path / "model.py").write_text(MODEL.format(y.tolist()))
    (tmp_path / "other.py").write_text(MODEL.format((y + 1).tolist()))
    (tmp_path / "broken.py").write_text("model = 1 / 0")
    return tmp_path


@pytest.mark.parametrize(
    ("arguments", "status", "verdict"),
    [
        ("good.nc", 0, "pass"),
        ("bad.nc", 1, "fail"),
        ("bare.nc", 3, "incomplete"),
        ("bare.nc --model model.py", 0, "pass"),
        ("short.nc", 0, "warn"),
        ("short.nc --strict", 1, "warn"),
    ],
)
def test_exit_statuses(saved, capsys, arguments, status, verdict):
    assert main(["audit", *arguments.split(), "--json", "out.json", "-o", "out.md"]) == status
    assert capsys.readouterr().out.startswith(verdict.upper())
    assert json.loads((saved / "out.json").read_text())["verdict"] == verdict
    assert verdict.upper() in (saved / "out.md").read_text().splitlines()[0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("audit missing.nc -o out.html", "no such file"),
        ("audit good.nc --model other.py -o out.html", "does not match"),
        ("audit broken.py -o out.html", "ZeroDivisionError"),
        ("audit good.nc -o good.nc", "overwrite"),
        ("audit good.nc --model model.py --json model.py", "overwrite"),
        ("audit good.nc -o out.html --json nowhere/out.json", "does not exist"),
        ("audit good.nc --seed -1", "seed"),
        ("compare good.nc", "two or more"),
        ("onoff --on 5 --off 900 --background 1 20", "background"),
        ("onoff --on -5 --background 3", "whole number"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(saved, capsys, arguments, cause):
    before = {path: path.read_bytes() for path in saved.iterdir()}
    assert main(arguments.split()) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert {path: path.read_bytes() for path in saved.iterdir()} == before


def test_compare(saved, capsys):
    assert main(["compare", "bad.nc", "good.nc", "-o", "out.html"]) == 0
    assert "good leads bad" in capsys.readouterr().out
    assert "good leads bad" in (saved / "out.html").read_text()


def test_onoff(capsys):
    assert main(["onoff", "--on", "47", "--background", "20"]) == 0
    assert "Discovery" in capsys.readouterr().out


@pytest.mark.parametrize("command", [["audit", str(ROOT / "models/eight_schools.py")], ["demo"]])
def test_the_examples_pass(tmp_path, command):
    assert main([*command, "-o", str(tmp_path / "report.html")]) == 0
    assert "PASS" in (tmp_path / "report.html").read_text()


def test_the_centred_schools_fail_and_are_told_why(tmp_path):
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, SCHOOLS[1], observed=SCHOOLS[0])
    sample(model).to_netcdf(tmp_path / "fit.nc")
    assert main(["audit", str(tmp_path / "fit.nc"), "--json", str(tmp_path / "out.json")]) == 1
    worst = bc.Report.from_json(tmp_path / "out.json").findings[0]
    assert worst.code == "convergence.divergences"
    assert "non-centred" in worst.advice
    assert np.isfinite(worst.value)


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bayescheck", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "audit" in done.stdout
    assert "numpy" not in done.stderr
