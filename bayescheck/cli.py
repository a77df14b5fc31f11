"""The command line. Heavy imports wait until a command needs them, so that --help is instant."""

import argparse
import contextlib
import logging
import os
import runpy
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayescheck.common.errors import InputError
from bayescheck.common.files import check_output
from bayescheck.common.text import printable

EXIT = {"pass": 0, "warn": 0, "fail": 1, "incomplete": 3}
STATUSES = (
    "exit status: 0 pass or warn; 1 fail, or warn with --strict; 2 unusable input; 3 incomplete"
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "bayescheck", description="Check a fitted Bayesian model.", epilog=STATUSES
    )
    commands = parser.add_subparsers(dest="command", required=True)
    shared, deep = _report_options(), _audit_options()
    audit = commands.add_parser(
        "audit", parents=[shared, deep], help="audit a fit", epilog=STATUSES
    )
    audit.add_argument("fit", type=Path, help="a saved fit, or a model file (.py) to sample first")
    audit.add_argument("--model", type=Path, metavar="FILE.py", help="a file that defines `model`")
    audit.add_argument(
        "--blind",
        action="append",
        metavar="NAME",
        help="hide it, by the secret in BAYESCHECK_SECRET",
    )
    audit.set_defaults(run=_audit)
    compare = commands.add_parser("compare", parents=[shared], help="rank fits by cross-validation")
    compare.add_argument("fits", type=Path, nargs="+", help="saved fits, or model files to sample")
    compare.add_argument(
        "--model", type=Path, action="append", metavar="FILE.py", help="once for each fit, in order"
    )
    compare.set_defaults(run=_compare)
    demo = commands.add_parser("demo", parents=[shared, deep], help="audit a built-in example")
    demo.set_defaults(run=_demo, output=Path("report.html"))
    _add_onoff(commands.add_parser("onoff", help="a calibrated confidence set for on/off counts"))
    return parser


def _report_options() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument(
        "-o", "--output", type=Path, help="write the report: HTML, or by suffix .md or .json"
    )
    shared.add_argument("--json", type=Path, help="also write the report as JSON")
    shared.add_argument("--strict", action="store_true", help="exit with 1 on a warning too")
    shared.add_argument("--seed", type=int, default=0)
    return shared


def _audit_options() -> argparse.ArgumentParser:
    deep = argparse.ArgumentParser(add_help=False)
    deep.add_argument("--depth", choices=("quick", "standard", "deep"), default="standard")
    deep.add_argument(
        "--only", action="append", default=[], metavar="CODE", help="run only this code or family"
    )
    deep.add_argument(
        "--mute", action="append", default=[], metavar="CODE", help="turn its alarms into notes"
    )
    deep.add_argument(
        "--false-alarm", type=float, metavar="RATE", help="for the whole audit (0.05)"
    )
    deep.add_argument("--sims", type=int, default=200, help="simulations for each deep check (200)")
    deep.add_argument(
        "--checkpoint", type=Path, metavar="FILE", help="save a deep audit's progress, and resume"
    )
    deep.add_argument(
        "--scheduler", metavar="ADDRESS", help="run the refits on this Dask scheduler"
    )

    return deep


def _add_onoff(onoff: argparse.ArgumentParser) -> None:
    onoff.add_argument("--on", type=int, required=True, help="counts in the signal region")
    onoff.add_argument("--off", type=int, help="counts in the background region")
    onoff.add_argument("--ratio", type=float, default=1.0, help="off exposure over on exposure (1)")
    onoff.add_argument(
        "--background", type=float, nargs="+", metavar="B", help="its known value, or its range"
    )
    onoff.add_argument(
        "--signal-scale", type=float, default=50.0, help="the prior mean of a signal (50)"
    )
    onoff.add_argument("--level", type=float, default=0.95)
    onoff.add_argument("--discovery-sigma", "--sigma", type=float, default=5.0)
    onoff.set_defaults(run=_onoff)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return options.run(options)
    except InputError as error:
        print(f"bayescheck: {printable(str(error))}", file=sys.stderr)
    except MemoryError:
        print(
            "bayescheck: out of memory. Thin the draws, or drop large Deterministics.",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        print("bayescheck: interrupted.", file=sys.stderr)
        return 130
    return 2


def _outputs(options: argparse.Namespace, inputs: Sequence[Path | None]) -> tuple[Path, ...]:
    """Checked before the work, so that a bad path does not waste it."""
    sources = tuple(path for path in inputs if path)
    targets = [check_output(path, sources) for path in (options.output, options.json) if path]
    if len(set(targets)) < len(targets):
        raise InputError(f"-o and --json both name {options.json}. Give two files.")
    if options.output and options.output.suffix.lower() in (".nc", ".py", ".zarr", ".csv"):
        raise InputError(f"Cannot write a report to {options.output}. Use .html, .md or .json.")
    return sources


def _show(result: Any) -> None:
    from rich.console import Console

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stdout.isatty():
        Console(highlight=False).print(result)
    else:
        print(repr(result))


def _finish(report: Any, options: argparse.Namespace, inputs: tuple[Path, ...]) -> int:
    report = replace(report, inputs=inputs)
    if options.output:
        by_suffix = {".md": report.to_markdown, ".json": report.to_json}
        by_suffix.get(options.output.suffix.lower(), report.to_html)(options.output)
    if options.json:
        report.to_json(options.json)
    _show(report)
    for path in filter(None, (options.output, options.json)):
        print(f"Wrote {printable(str(path))}", file=sys.stderr)
    return 1 if options.strict and report.verdict == "warn" else EXIT[report.verdict]


def _read_model(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"Cannot read {path}: there is no such file. Check the path.")
    sys.path.insert(0, str(path.resolve().parent))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            names = runpy.run_path(str(path), run_name="bayescheck_model")
            model = names.get("model")
            model = model() if callable(model) else model
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot run {path}: {type(error).__name__}: {error}") from error
    if model is None:
        raise InputError(f"{path} must define `model`: a model, or a function that returns one.")
    from bayescheck.checks.roles import roles

    return roles(model, names["roles"] if isinstance(names.get("roles"), dict) else None)


def _sample(model: Any, seed: int) -> Any:
    import pymc as pm

    from bayescheck.engine.case import open_model

    opened = open_model(model)
    print("Sampling the model...", file=sys.stderr)
    settings = {"chains": 4, "random_seed": abs(seed), "progressbar": sys.stderr.isatty()}
    settings |= {"compute_convergence_checks": False}
    if not all(map(opened.is_discrete, opened.free)):
        settings |= {"nuts": {"target_accept": 0.95}}
    logging.getLogger("pymc").setLevel(logging.CRITICAL)  # The audit says the same, and more.
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return (
                opened.bambi.fit(**settings)
                if opened.bambi
                else pm.sample(model=opened.model, **settings)
            )
    except Exception as error:
        raise InputError(
            f"The model cannot be sampled: {' '.join(str(error).split())[:400]}"
        ) from error


def _pair(path: Path, model_file: Path | None, seed: int) -> tuple[Any, Any]:
    if path.suffix.lower() != ".py":
        return path, model_file and _read_model(model_file)
    if model_file:
        raise InputError(f"{path} is itself a model file. With --model, give a saved fit.")
    model = _read_model(path)
    return _sample(model, seed), model


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10, set_as_default=False)
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'bayescheck[dask]'.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client


def _audited(fit: Any, model: Any, options: argparse.Namespace, executor: Any) -> Any:
    from bayescheck.auditor import audit

    chosen = {
        name: getattr(options, name)
        for name in ("seed", "false_alarm", "only", "mute", "checkpoint")
    }
    return audit(fit, model, options.depth, n_sims=options.sims, executor=executor, **chosen)


def _audit(options: argparse.Namespace) -> int:
    inputs = _outputs(options, [options.fit, options.model, options.checkpoint])
    if options.blind and not os.environ.get("BAYESCHECK_SECRET"):
        raise InputError(
            "--blind needs a passphrase in the environment variable BAYESCHECK_SECRET."
        )
    with _cluster(options.scheduler) as executor:
        fit, model = _pair(options.fit, options.model, options.seed)
        if options.blind:
            from bayescheck.checks.blind import blind

            fit = blind(fit, options.blind, os.environ["BAYESCHECK_SECRET"], model)
        report = _audited(fit, model, options, executor)
    return _finish(replace(report, title=f"Model check of {options.fit.name}"), options, inputs)


def _compare(options: argparse.Namespace) -> int:
    from bayescheck.auditor import comparison_report

    models = options.model or [None] * len(options.fits)
    if len(set(options.fits)) < max(2, len(options.fits)) or len(models) != len(options.fits):
        raise InputError(
            "compare needs two or more different fits, and a --model for each or for none."
        )
    inputs = _outputs(options, [*options.fits, *models])
    stems = [path.stem for path in options.fits]
    names = stems if len(set(stems)) == len(stems) else list(map(str, options.fits))
    pairs = [_pair(*files, options.seed) for files in zip(options.fits, models, strict=True)]
    return _finish(
        comparison_report(dict(zip(names, pairs, strict=True)), seed=options.seed), options, inputs
    )


def _demo(options: argparse.Namespace) -> int:
    from bayescheck.models import pooling

    inputs = _outputs(options, [options.checkpoint])
    model = pooling([28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18], prior_scale=15)
    with _cluster(options.scheduler) as executor:
        report = _audited(_sample(model, options.seed), model, options, executor)
    return _finish(
        replace(report, title="Model check of the eight schools (Rubin, 1981)"), options, inputs
    )


def _onoff(options: argparse.Namespace) -> int:
    from bayescheck.checks.onoff import OnOff

    known = options.background
    background: dict[str, Any] = (
        {} if known is None else {"background": known[0] if len(known) == 1 else tuple(known)}
    )
    chosen = {
        name: getattr(options, name)
        for name in ("ratio", "signal_scale", "level", "discovery_sigma")
    }
    _show(OnOff(**background, **chosen).confidence_set(on=options.on, off=options.off))
    return 0
