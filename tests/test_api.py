"""The public names: visible to editors, documented, with examples that run."""

import doctest
import inspect
import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from fits import ROOT, straight_line
from numpydoc.docscrape import NumpyDocString

import bayescheck as bc

MODULES = (bc, bc.models, bc.testing)
PUBLIC = {
    name: value
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(value := getattr(module, name))
}
METHODS = {
    f"{name}.{key}": member
    for name, owner in PUBLIC.items()
    if inspect.isclass(owner) and not issubclass(owner, Exception)
    for key, member in inspect.getmembers(owner, inspect.isroutine)
    if not key.startswith("_") and hasattr(member, "__code__")
}
WITHOUT_A_METHOD = ("load", "roles", "unblind", "assert_passes")


def documented(doc, section):
    return {name.strip(" *") for entry in doc[section] for name in entry.name.split(",")}


@pytest.fixture(scope="module")
def names():
    (fit, model), (null_fit, null_model) = straight_line(), straight_line(slope=False)
    pairs = {"fit": fit, "model": model, "null_fit": null_fit, "null_model": null_model}
    return {"np": np, "pd": pd, "pm": pm, "bc": bc, **pairs}


@pytest.mark.parametrize("name", [*PUBLIC, *METHODS])
def test_the_docstring_covers_each_parameter_and_the_result(name):
    value = (PUBLIC | METHODS)[name]
    doc = NumpyDocString(inspect.getdoc(value))
    assert doc["Summary"]
    if inspect.isclass(value):
        assert issubclass(value, Exception) or doc["Parameters"] or doc["Attributes"]
        return
    assert documented(doc, "Parameters") == set(inspect.signature(value).parameters) - {"self"}
    assert all(entry.desc for entry in doc["Parameters"])
    assert doc["Returns"]
    assert doc["References"] or name in METHODS or name in WITHOUT_A_METHOD


@pytest.mark.parametrize("name", [*PUBLIC, *METHODS])
def test_the_examples_run(name, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc((PUBLIC | METHODS)[name])
    examples = doctest.DocTestParser().get_doctest(text, dict(names), name, None, None)
    outcome = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples)
    assert not outcome.failed
    assert outcome.attempted or name in METHODS


def test_the_released_names_stay():
    released = (
        "audit comparison_report bag blind unblind bootstrap choose_power compare convergence "
        "coverage criteria decide evidence kfold lfo loo loo_pit lrt misfit OnOff estimates "
        "power_scale ppp prior_predictive roles sbc temper temper_path split_tension tension waic "
        "InputError Unavailable Finding Result Thresholds load Report models testing"
    )
    assert set(released.split()) <= set(bc.__all__)


def test_swapped_arguments_get_the_right_order(names):
    fit, model = names["fit"], names["model"]
    for call, order in (
        (lambda: bc.audit(model, fit), r"audit\(fit, model, depth\)"),
        (lambda: bc.loo(model, fit), r"loo\(fit, model\)"),
        (lambda: bc.ppp(fit, model, "max"), r"ppp\(fit, statistic, model"),
        (lambda: bc.decide(fit, model, {}), r"decide\(fit, utilities, model\)"),
        (lambda: bc.sbc(fit, model), r"sbc\(model, n_sims, simulator, fit=fit\)"),
        (lambda: bc.coverage(model, fit), r"coverage\(model, truth"),
    ):
        with pytest.raises(bc.InputError, match=order):
            call()


def test_a_fit_without_a_model_never_imports_pymc(names, tmp_path):
    names["fit"].to_netcdf(tmp_path / "fit.nc")
    code = "import sys, bayescheck as bc; bc.audit(sys.argv[1]); sys.exit('pymc' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "fit.nc"], check=True, cwd=ROOT)
