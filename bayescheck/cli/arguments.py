"""The commands and their options."""

import argparse
from pathlib import Path

STATUSES = (
    "exit status: 0 pass or warn; 1 fail, or warn with --strict; 2 unusable input; 3 incomplete"
)


def build_parser() -> argparse.ArgumentParser:
    """The parser. Commands share their parents' options, and so the defaults of those too."""
    parser = argparse.ArgumentParser(
        "bayescheck", description="Check a fitted Bayesian model.", epilog=STATUSES
    )
    commands = parser.add_subparsers(dest="command", required=True)
    shared, deep, roles = _report_options(), _audit_options(), _role_options()
    audit = commands.add_parser(
        "audit", parents=[shared, deep, roles], help="audit a fit", epilog=STATUSES
    )
    audit.add_argument("fit", type=Path, help="a saved fit, or a model file (.py) to sample first")
    audit.add_argument("--model", type=Path, metavar="FILE.py", help="a file that defines `model`")
    audit.add_argument(
        "--data",
        type=Path,
        metavar="FILE",
        help="a CSV or Parquet table, a row for each observation",
    )
    audit.add_argument(
        "--kind",
        action="append",
        default=[],
        metavar="COLUMN=KIND",
        help="how to read it: measurement, category, group, time, place, label, outcome, ignore",
    )
    audit.add_argument(
        "--blind",
        action="append",
        metavar="NAME",
        help="hide it, by the secret in BAYESCHECK_SECRET",
    )
    compare = commands.add_parser(
        "compare", parents=[shared, roles], help="rank fits by cross-validation"
    )
    compare.add_argument("fits", type=Path, nargs="+", help="saved fits, or model files to sample")
    compare.add_argument(
        "--model", type=Path, action="append", metavar="FILE.py", help="once for each fit, in order"
    )
    commands.add_parser("demo", parents=[shared, deep], help="audit a built-in example")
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


def _role_options() -> argparse.ArgumentParser:
    roles = argparse.ArgumentParser(add_help=False)
    roles.add_argument(
        "--role",
        action="append",
        default=[],
        metavar="NAME=ROLE",
        help="say what a term is, such as a Potential: prior or likelihood",
    )
    return roles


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
