"""The command line: exit statuses, files and messages."""

import builtins
import contextlib
import importlib
import json
import signal
import subprocess
import sys

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from fits import ROOT, SCHOOLS, normal_mean, sample

import bayescheck as bc
from bayescheck.cli import commands, main
from bayescheck.cli.siblings import Siblings, imports_by_owner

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
        ("audit good.nc --json bad.nc", "overwrite"),
        ("compare good.nc bad.nc --json other.py", "overwrite"),
        ("audit good.nc --json new.nc", ".json"),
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


@pytest.mark.parametrize("command", ["audit good.nc", "compare good.nc bad.nc"])
def test_nothing_is_written_unless_named(saved, command):
    before = set(saved.iterdir())
    assert main(command.split()) == 0
    assert set(saved.iterdir()) == before


def test_the_demo_takes_an_unused_name(saved, monkeypatch):
    fit, model = normal_mean()
    monkeypatch.setattr(bc.models, "pooling", lambda *_, **__: model)
    monkeypatch.setattr(commands, "sampled", lambda *_: fit)
    assert main(["demo", "--depth", "quick"]) == 0
    first = (saved / "report.html").read_text()
    assert main(["demo", "--depth", "quick", "--seed", "1"]) == 0
    assert (saved / "report.html").read_text() == first
    assert "eight schools" in (saved / "report-2.html").read_text()


BAMBI = "import bambi, pandas\nmodel = bambi.Model('y ~ 1', pandas.DataFrame({'y': [1., 2, 4]}))"


@pytest.mark.parametrize(
    "command",
    ["audit model.py", "compare model.py other.py", "demo", "audit formula.py", "audit samples.py"],
)
def test_ctrl_c_is_not_swallowed_by_the_sampler(saved, monkeypatch, command):
    def swallow(*_, **__):
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
        return normal_mean(draws=4000)[0]

    monkeypatch.setattr(pm, "sample", swallow)
    (saved / "formula.py").write_text(BAMBI)
    (saved / "samples.py").write_text("import pymc\npymc.sample()")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main([*command.split(), "-o", "out.html", "--json", "out.json"]) == 130
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert not list(saved.glob("out.*"))


def test_unfinished_draws_are_not_audited(saved, monkeypatch):
    monkeypatch.setattr(pm, "sample", lambda **_: normal_mean(draws=400)[0])
    assert main(["audit", "model.py"]) == 130


SIBLING_MODELS = {
    "module": ("prep.py", "from prep import SIGMA", "SIGMA"),
    "namespace package": ("kit/prep.py", "from kit.prep import SIGMA", "SIGMA"),
    "package": ("kit/__init__.py", "import kit", "kit.SIGMA"),
    "added folder": (
        "src/prep.py",
        "import sys\nsys.path.insert(0, __file__[:-8] + 'src')\nimport prep",
        "prep.SIGMA",
    ),
    "import in a function": (
        "prep.py",
        "def sigma():\n import prep\n return prep.SIGMA",
        "sigma()",
    ),
}


@pytest.mark.parametrize("layout", SIBLING_MODELS)
def test_each_model_file_gets_its_own_modules(saved, capsys, layout):
    module, imports, sigma = SIBLING_MODELS[layout]
    y = normal_mean()[0].observed_data["y"].to_numpy()
    for name, value in (("right", 1.0), ("narrow", 0.3)):
        (saved / name / module).parent.mkdir(parents=True)
        (saved / name / module).write_text(f"SIGMA = {value}")
        (saved / name / "model.py").write_text(
            f"{imports}\nimport pymc as pm\n"
            f"def logp(y, mu): return pm.logp(pm.Normal.dist(mu, {sigma}), y)\n"
            "with pm.Model() as model:\n"
            f" pm.CustomDist('y', pm.Normal('mu', 0, 10), logp=logp, observed={y.tolist()})"
        )
        normal_mean(y, sigma=value)[0].drop_nodes("log_likelihood").to_netcdf(f"{name}.nc")
    path, importer = sys.path[:], builtins.__import__
    command = "compare narrow.nc right.nc --model narrow/model.py --model right/model.py"
    assert main(command.split()) == 0
    assert "right leads narrow" in capsys.readouterr().out
    assert (sys.path, builtins.__import__) == (path, importer)
    assert not {"prep", "kit", "kit.prep"} & set(sys.modules)


def test_late_imports_and_pickles_keep_to_their_folder(tmp_path):
    owners, preps = [], []
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "late.py").write_text(f"NAME = {name!r}")
        (tmp_path / name / "prep.py").write_text(
            f"def now(): return {name!r}\ndef later():\n import late\n return late.NAME"
        )
        owners.append(Siblings(tmp_path / name / "model.py"))
        with owners[-1].importable():
            preps.append(importlib.import_module("prep"))
    with imports_by_owner(owners):
        assert [prep.later() for prep in preps * 2] == list("abab")
    with owners[0].importable(), owners[0].pickled_whole():
        packed = cloudpickle.dumps(preps[0].now)
    assert cloudpickle.loads(packed)() == "a"
