"""A checkpoint resumes the run that wrote it, and no other."""

import os
import resource
import runpy
import shutil
import subprocess
import sys
from functools import partial

import pytest
import xarray as xr
from fits import REFERENCE, ROOT, normal_mean

import bayescheck as bc
from bayescheck.graph.opening import open_model
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.function_state import described

PRELUDE = """
import collections, dataclasses, enum, functools, re, types
import numpy as np, pandas as pd, xarray as xr
from scipy import stats
def q(y, level): return np.quantile(y, level)
"""
# Each defines f, without a source file. It depends on V, which is 1 or 2.
FUNCTIONS = {
    "partial": "f = functools.partial(q, level=V / 4)",
    "named partial": "f = functools.update_wrapper(functools.partial(q, level=V / 4), q)",
    "decorator": "def d(g):\n a = V\n return functools.wraps(g)(lambda y: a * g(y))\nf = d(np.min)",
    "static method": "class C:\n g = staticmethod(lambda: V)\nf = lambda y: C.g()",
    "dict": "c = {'a': {'b': [V]}}\ndef f(y): return c['a']",
    "set": "c = {'a', 'b', 'c', str(V)}\ndef f(y): return y in c or y in {'d', 'e', 'f'}",
    "frame": "c = pd.DataFrame({'a': [V], 'g': pd.Categorical(['x']), 's': 'x'})\nf = lambda y: c",
    "labels": "c = xr.DataArray([0.0], {'a': [V]})\nf = lambda y: c",
    "attribute": "c = types.SimpleNamespace(a=V)\nc.me = c\nf = lambda y: c.a",
    "module": "c = types.ModuleType('c')\nc.a, c.b = V, (v for v in [1])\nf = lambda y: c.a",
    "class": "class C:\n a = V\n @property\n def b(s): return s.a\nc = C()\nf = lambda y: c.b",
    "instance": "@dataclasses.dataclass\nclass C:\n a: int\n def __call__(s, y): return s.a\n"
    "f = C(V)",
    "method": "class C:\n __slots__ = 'a'\n def m(s, y): return s.a\nc = C()\nc.a = V\nf = c.m",
    "enum": "E = enum.Enum('E', 'a b')\nc = E(V)\nf = lambda y: c",
    "keyword default": "def f(y, *, a=V): return a",
    "closure": "f = (lambda a: lambda y: a)((V,))",
    "helper": "def g(n): return g(n - 1) if n else V\ndef f(y): return g(2)",
    "cached helper": "@functools.cache\ndef g(): return V\ndef f(y): return g()",
    "generator": "def f(y): return sum(V * v for v in y)",
    "one line": "f = [lambda y: y.min(), lambda y: y.max()][V - 1]",
    "library function": "f = [np.min, np.max][V - 1]",
    "ufunc": "g = [np.sin, np.cos][V - 1]\nf = lambda y: g(y)",
    "vectorised": "f = np.vectorize(lambda y: V)",
    "distribution": "f = stats.norm(V).cdf",
    "pattern": "c = re.compile(str(V))\nf = lambda y: c",
    "last digit": "c = 2**60 + V\nf = lambda y: c",
    "missing value": "c = np.array([[0, np.nan][V - 1]])\nf = lambda y: c",
    "shape": "c = np.zeros((V, 2 // V))\nf = lambda y: c",
}


def defined(text, value=1):
    names = {"V": value, "__name__": "__main__"}
    exec(PRELUDE + text, names)
    return names["f"]


def digests():
    return [described(defined(text)) for text in FUNCTIONS.values()]


@pytest.fixture(scope="module")
def pair():
    return normal_mean()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_a_changed_function_is_refused_and_an_unchanged_one_resumes(kind, path):
    Checkpoint(path, {"setting": [defined(FUNCTIONS[kind])]}).save("job", [1])
    with pytest.raises(bc.InputError, match="another setting"):
        Checkpoint(path, {"setting": [defined(FUNCTIONS[kind], 2)]})
    assert Checkpoint(path, {"setting": [defined(FUNCTIONS[kind])]}).done == {"job": [1]}


def test_a_function_has_the_same_identity_in_another_process():
    command = [sys.executable, "-c", "import refit.test_checkpoint as t; print(*t.digests())"]
    options = {"cwd": ROOT / "tests", "env": os.environ | {"PYTHONHASHSEED": "1"}, "text": True}
    assert subprocess.check_output(command, **options).split() == digests()


def test_a_captured_model_is_known_by_its_density():
    first, same, other = (defined("f = lambda d: V", normal_mean(sigma=s)[1]) for s in (1, 1, 2))
    assert described(first) == described(same) != described(other)


@pytest.mark.parametrize(
    "text",
    [
        "c = (v for v in [1])\nf = lambda y: c",
        "f = lambda y: np.loadtxt('a')",
        "f = lambda y: eval(y)",
    ],
)
def test_a_function_without_an_identity_never_resumes(text, path, caplog):
    Checkpoint(path, {"setting": defined(text)}).save("job", [1])
    assert "cannot be resumed" in caplog.text
    with pytest.raises(bc.InputError, match="could go unnoticed"):
        Checkpoint(path, {"setting": defined(text)})


@pytest.mark.slow
def test_a_calibrated_p_value_refuses_another_partial_argument(pair, path):
    def element(y, level):
        return y[int(level * len(y))]

    def run(level):
        statistic = partial(element, level=level)
        return bc.ppp(pair[0], statistic, pair[1], True, n_sims=20, checkpoint=path)

    run(0.5)
    with pytest.raises(bc.InputError, match="another setting"):
        run(0.9)


def test_a_checkpoint_of_format_1_is_used_and_a_foreign_one_refused(pair, path):
    saved = (REFERENCE / "checkpoint-1.jsonl").read_bytes()
    path.write_bytes(saved)
    assert bc.sbc(pair[1], 20, checkpoint=path).ranks.sizes["simulation"] == 20
    for model, size, cause in ((pair[1], 25, "setting"), (normal_mean(sigma=2)[1], 20, "model")):
        with pytest.raises(bc.InputError, match=f"another {cause}"):
            bc.sbc(model, size, checkpoint=path)
    assert path.read_bytes() == saved
    path.write_text("my notes")
    with pytest.raises(bc.InputError, match="not a checkpoint"):
        bc.sbc(pair[1], 20, checkpoint=path)
    assert path.read_text() == "my notes"


def test_digests_of_source_are_trusted_only_where_they_identify_the_function(path, tmp_path):
    """Each line of the reference file is a header that the first release wrote."""
    source = shutil.copy(REFERENCE / "checkpoint-1-functions.txt", tmp_path / "functions.py")
    names = runpy.run_path(str(source))
    heads = (REFERENCE / "checkpoint-1-functions.jsonl").read_text().splitlines()
    for function, head in zip(names["WHOLE"] + names["PARTIAL"], heads, strict=True):
        path.write_text(head + '\n["job", [1]]\n')
        if function in names["WHOLE"]:
            assert Checkpoint(path, {"setting": function}).done == {"job": [1]}
        else:
            with pytest.raises(bc.InputError, match="records too little"):
                Checkpoint(path, {"setting": function})


def test_an_encrypted_checkpoint_needs_its_secret(path):
    run, results = {"setting": ["audit", 20]}, {"Coverage 0": [[7.3456, 7.5], "absurd"]}
    saved = Checkpoint(path, run, b"key")
    saved.save(*next(iter(results.items())))
    assert path.read_bytes() == (REFERENCE / "checkpoint-2.jsonl").read_bytes()
    assert "7.3456" not in path.read_text()
    assert Checkpoint(path, run, b"key").done == results
    for secret, cause in ((None, "blinded audit"), (b"other", "another secret")):
        with pytest.raises(bc.InputError, match=cause):
            Checkpoint(path, run, secret)


def test_a_checkpoint_that_would_not_be_used_is_refused(pair, path):
    fit, model = pair
    for given, depth in ((model, "quick"), (model, "standard"), (None, "deep")):
        with pytest.raises(bc.InputError, match="deep audit"):
            bc.audit(fit, given, depth, checkpoint=path)
    with pytest.raises(bc.InputError, match="calibrate=True"):
        bc.ppp(fit, "mean", model, checkpoint=path)
    assert not path.exists()


@pytest.mark.slow
def test_a_full_disk_is_reported_and_what_was_saved_resumes(pair, path, monkeypatch):
    save, limits = Checkpoint.save, resource.getrlimit(resource.RLIMIT_FSIZE)

    def cramped(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, limits[1]))
        try:
            save(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    audit = partial(bc.audit, *pair, "deep", only="calibration")
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", cramped)
        for run, file in ((partial(bc.sbc, pair[1]), path), (audit, path.with_stem("audit"))):
            with pytest.raises(bc.InputError, match="Cannot write the checkpoint"):
                run(n_sims=20, checkpoint=file)
    whole = path.read_bytes().rpartition(b"\n")[0]
    assert b"SBC 0" in whole
    xr.testing.assert_equal(bc.sbc(pair[1], 20, checkpoint=path).ranks, bc.sbc(pair[1], 20).ranks)
    assert path.read_bytes().startswith(whole)
    assert len(path.read_text().splitlines()) == 5


def test_other_roles_are_another_run(tmp_path):
    model, path = normal_mean()[1], tmp_path / "run.jsonl"
    Checkpoint(path, {"model": open_model(model, {"mu": "group"})})
    with pytest.raises(bc.InputError, match="another choice of roles"):
        Checkpoint(path, {"model": open_model(model, {"mu": "prior"})})
