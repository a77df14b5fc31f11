"""From the paths on the command line to a fit and its model."""

import argparse
import runpy
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from bayescheck.cli.interrupts import interruptible
from bayescheck.cli.siblings import Siblings
from bayescheck.common.errors import InputError
from bayescheck.common.text import listing


class Loaded(NamedTuple):
    """A fit or its path, with the model and its modules if a model file was given."""

    fit: Any
    model: Any = None
    siblings: Siblings | None = None


def load_pairs(
    files: Sequence[tuple[Path, Path | None]], options: argparse.Namespace
) -> list[Loaded]:
    """Each fit with its model. A model file in place of a fit is sampled, once all are read."""
    answers = assignments(options.role, "--role", "NAME=ROLE, such as penalty=prior")
    loaded = [_read_pair(*pair, answers) for pair in files]
    terms = [name for one in loaded if one.model is not None for name in one.model.table.index]
    if answers and not terms:
        raise InputError("--role needs the model. Give its file with --model.")
    if unused := [name for name in answers if name not in terms]:
        known = listing(list(dict.fromkeys(terms)))
        raise InputError(f"--role names {listing(unused)}, which no model has. Terms: {known}.")
    return [_with_draws(one, options.seed) for one in loaded]


def assignments(words: Sequence[str], option: str, form: str) -> dict[str, str]:
    """The values that a repeated option such as --role gives, by name."""
    answers: dict[str, str] = {}
    for word in words:
        name, _, value = word.rpartition("=")
        if not name or not value:
            raise InputError(f"{option} takes {form}; got {word!r}.")
        if answers.setdefault(name, value) != value:
            raise InputError(
                f"{option} gives {name} two {option[2:]}s, {answers[name]} and {value}."
            )
    return answers


def _read_pair(path: Path, model_file: Path | None, answers: Mapping[str, str]) -> Loaded:
    """Run the model file, if there is one. If `path` is that file, there is no fit yet."""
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
        return Loaded(None if is_model else path, _read_model(script, answers), siblings)


def _with_draws(loaded: Loaded, seed: int) -> Loaded:
    if loaded.fit is not None or loaded.siblings is None:
        return loaded
    with loaded.siblings.importable():
        return loaded._replace(fit=sampled(loaded.model, seed))


@interruptible()
def sampled(model: Any, seed: int) -> Any:
    """A first fit of the model."""
    from bayescheck.graph.first_fit import first_fit

    print("Sampling the model...", file=sys.stderr)
    return first_fit(model, seed, progressbar=sys.stderr.isatty())


@interruptible()
def _read_model(path: Path, answers: Mapping[str, str]) -> Any:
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

    found = roles(model, names["roles"] if isinstance(names.get("roles"), dict) else None)
    return roles(found, {name: role for name, role in answers.items() if name in found.table.index})
