"""From the paths on the command line to a fit and its model."""

import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from bayescheck.cli.interrupts import interruptible
from bayescheck.cli.siblings import Siblings
from bayescheck.common.errors import InputError


class Loaded(NamedTuple):
    """A fit or its path, with the model and its modules if a model file was given."""

    fit: Any
    model: Any = None
    siblings: Siblings | None = None


def load_pair(path: Path, model_file: Path | None, seed: int) -> Loaded:
    """Run the model file, if there is one. If `path` is that file, sample the model too."""
    is_model = path.suffix.lower() == ".py"
    if is_model and model_file:
        raise InputError(f"{path} is itself a model file. With --model, give a saved fit.")
    script = path if is_model else model_file
    if script is None:
        return Loaded(path)
    if not script.is_file():
        raise InputError(f"Cannot read {script}: there is no such file. Check the path.")
    siblings = Siblings(script)
    with siblings.importable():
        model = _read_model(script)
        return Loaded(sampled(model, seed) if is_model else path, model, siblings)


@interruptible()
def sampled(model: Any, seed: int) -> Any:
    """A first fit of the model."""
    from bayescheck.graph.first_fit import first_fit

    print("Sampling the model...", file=sys.stderr)
    return first_fit(model, seed, progressbar=sys.stderr.isatty())


@interruptible()
def _read_model(path: Path) -> Any:
    try:
        with redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path.resolve()), run_name="bayescheck_model")
            model = names.get("model")
            model = model() if callable(model) else model
    except (Exception, SystemExit) as error:
        hint = ""
        if isinstance(error, FileNotFoundError):
            hint = f" A relative path starts from the working folder, {Path.cwd()}."
        raise InputError(f"Cannot run {path}: {type(error).__name__}: {error}{hint}") from error
    if model is None:
        raise InputError(
            f"{path} must define `model`: a model, or a function that returns one. Code under "
            '`if __name__ == "__main__"` is not run.'
        )
    from bayescheck.checks.inputs.roles import roles

    return roles(model, names["roles"] if isinstance(names.get("roles"), dict) else None)
