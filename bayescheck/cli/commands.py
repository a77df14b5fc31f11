"""What each command does. Each takes the parsed options and returns the exit status."""

import argparse
import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bayescheck.cli.inputs import assignments, load_pairs, sampled
from bayescheck.cli.interrupts import interruptible
from bayescheck.cli.output import check_outputs, finish, show, unused_name
from bayescheck.cli.siblings import imports_by_owner
from bayescheck.common.errors import InputError

CONNECT_SECONDS = 10
"""A running scheduler answers at once, so a longer wait only delays the news of a wrong address."""


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise InputError("--scheduler needs Dask: pip install 'bayescheck[dask]'.") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        yield client


@interruptible()
def _audited(fit: Any, model: Any, options: argparse.Namespace, executor: Any, **table: Any) -> Any:
    from bayescheck.auditor.audit import audit

    chosen = {
        name: getattr(options, name)
        for name in ("seed", "false_alarm", "only", "mute", "checkpoint")
    }
    return audit(
        fit, model, options.depth, n_sims=options.sims, executor=executor, **chosen, **table
    )


def _audit(options: argparse.Namespace) -> int:
    from bayescheck.auditor.audit import check_resumable
    from bayescheck.data.kinds import check_kinds
    from bayescheck.data.reading import read_table

    inputs = check_outputs(options, [options.fit, options.model, options.checkpoint, options.data])
    kinds = assignments(options.kind, "--kind", "COLUMN=KIND, such as age=measurement")
    check_kinds(kinds)
    data = read_table(options.data) if options.data else None
    has_model = bool(options.model) or options.fit.suffix.lower() == ".py"
    check_resumable(options.checkpoint, options.depth, has_model)
    if options.blind and not os.environ.get("BAYESCHECK_SECRET"):
        raise InputError(
            "--blind needs a passphrase in the environment variable BAYESCHECK_SECRET."
        )
    with _cluster(options.scheduler) as executor, contextlib.ExitStack() as stack:
        fit, model, siblings = load_pairs([(options.fit, options.model)], options)[0]
        if siblings:
            stack.enter_context(siblings.importable())
            if executor:
                stack.enter_context(siblings.pickled_whole())
        if options.blind:
            from bayescheck.checks.inputs.blind import blind

            fit = blind(fit, options.blind, os.environ["BAYESCHECK_SECRET"], model)
        report = _audited(fit, model, options, executor, data=data, kinds=kinds)
    return finish(replace(report, title=f"Model check of {options.fit.name}"), options, inputs)


def _compare(options: argparse.Namespace) -> int:
    from bayescheck.auditor.comparison import comparison_report

    models = options.model or [None] * len(options.fits)
    if len(set(options.fits)) < max(2, len(options.fits)) or len(models) != len(options.fits):
        raise InputError(
            "compare needs two or more different fits, and a --model for each or for none."
        )
    inputs = check_outputs(options, [*options.fits, *models])
    stems = [path.stem for path in options.fits]
    names = stems if len(set(stems)) == len(stems) else list(map(str, options.fits))
    loaded = load_pairs(list(zip(options.fits, models, strict=True)), options)
    pairs = {name: (one.fit, one.model) for name, one in zip(names, loaded, strict=True)}
    with imports_by_owner([one.siblings for one in loaded if one.siblings]), interruptible():
        report = comparison_report(pairs, seed=options.seed)
    return finish(report, options, inputs)


def _demo(options: argparse.Namespace) -> int:
    from bayescheck.models import pooling

    named = options.output
    options.output = named or unused_name()
    inputs = check_outputs(options, [options.checkpoint])
    model = pooling([28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18], prior_scale=15)
    with _cluster(options.scheduler) as executor:
        report = _audited(sampled(model, options.seed), model, options, executor)
    options.output = named or unused_name()  # The name may have been taken meanwhile.
    return finish(
        replace(report, title="Model check of the eight schools (Rubin, 1981)"), options, inputs
    )


def _onoff(options: argparse.Namespace) -> int:
    from bayescheck.checks.onoff.design import OnOff

    known = options.background
    background: dict[str, Any] = (
        {} if known is None else {"background": known[0] if len(known) == 1 else tuple(known)}
    )
    chosen = {
        name: getattr(options, name)
        for name in ("ratio", "signal_scale", "level", "discovery_sigma")
    }
    show(OnOff(**background, **chosen).confidence_set(on=options.on, off=options.off))
    return 0


COMMANDS = {"audit": _audit, "compare": _compare, "demo": _demo, "onoff": _onoff}
