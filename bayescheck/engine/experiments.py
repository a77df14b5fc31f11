"""Repeats an experiment: simulate data at a truth, refit, and measure the posterior."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayescheck.common.errors import InputError, RefitsFailed
from bayescheck.common.parallel import spans, users_turn
from bayescheck.common.text import listing
from bayescheck.engine.case import open_model
from bayescheck.engine.checkpoint import Checkpoint
from bayescheck.engine.jobs import check_interrupt, run_jobs
from bayescheck.engine.opened import Opened
from bayescheck.engine.points import Point, count, take
from bayescheck.engine.refits import Refitter
from bayescheck.engine.samplers import Effort, Start
from bayescheck.engine.setting import AS_FITTED, Setting
from bayescheck.engine.simulation import simulate_data

BATCH = 5
MOST_COMPILED = 64
ABSURD, UNREPORTED = "absurd", "unreported"


class Trial(NamedTuple):
    """`truth` is one draw of the source's variables and `draws` are the fitted model's.

    Each also holds the simulated data, under that model's names.
    """

    model: Opened
    truth: Point
    draws: Point
    rng: np.random.Generator


class Measured(NamedTuple):
    """`values` has a row for each simulation in `kept`. `problems` counts the others by cause."""

    values: np.ndarray
    kept: np.ndarray
    problems: Counter


def account(rows: Sequence[Any]) -> Measured:
    """Each row is a result, or the reason why there is none."""
    kept = np.flatnonzero([not isinstance(row, str) for row in rows])
    problems = Counter(row for row in rows if isinstance(row, str))
    if len(kept) < min(5, len(rows)):
        causes = ", ".join(f"{cause}: {n:,}" for cause, n in problems.items())
        reason = f"Only {len(kept)} of {len(rows):,} refits gave a result ({causes})."
        raise RefitsFailed(reason, "Narrow the priors, or reparameterise the model.")
    return Measured(np.array([rows[row] for row in kept.tolist()]), kept, problems)


def receiving(model: Opened, source: Opened) -> tuple[Opened, dict[str, str]]:
    """The model, ready for a simulator's data, and its own name for each simulated variable."""
    names = {name: name for name in source.observed}
    if len(names) == len(model.observed) == 1:
        names = dict(zip(source.observed, model.observed, strict=True))
    hidden = [name for name in model.likelihood if name in model.potentials]
    if model is source or not names:
        return model, names
    holders = [variable.name for variable in model.model.data_vars]
    strays = set(names.values()) - {*model.observed, *holders}
    if (
        strays
        or set(model.observed) - set(names.values())
        or (hidden and set(names.values()) <= set(model.observed))
    ):
        raise InputError(
            f"The simulator gives {listing(names)}, but the model's data are in "
            f"{listing([*model.observed, *hidden])}. Use the same names. For a Potential, hold its "
            "data in a pm.Data that is named as the simulator's variable."
        )
    model = model.accepting(list(names.values()))
    for theirs, mine in names.items():
        if source.shapes[theirs] != model.shapes[mine]:
            raise InputError(
                f"The simulator gives {theirs} the shape {source.shapes[theirs]}, but the model "
                f"needs {model.shapes[mine]}."
            )
        if model.is_discrete(mine) and not source.is_discrete(theirs):
            raise InputError(f"The simulator's {theirs} is continuous, but the model needs counts.")
    return model, names


@dataclass(frozen=True, eq=False)
class Experiment:
    """No refit starts from its truth, which would hide a sampler that cannot find its way there.

    `select` sees each data set, and returns a model to fit, values for the model's `pm.Data`, or
    None if nothing would be reported.
    """

    refitter: Refitter
    source: Opened
    names: Mapping[str, str]
    effort: Effort
    kept_draws: int
    setting: Setting = AS_FITTED
    start: Start | None = None
    select: Callable[..., Any] | None = None
    _chosen: OrderedDict = field(default_factory=OrderedDict)

    def warmed(self, truth: Point, seed: Sequence[int]) -> "Experiment":
        """At a fixed truth the posteriors are alike, so one extra fit gives them all a start."""
        data, usable = simulate_data(self.source, truth, np.random.default_rng(seed))
        if self.select or not usable[0]:
            return self
        mine = {self.names[name]: values[0] for name, values in data.items()}
        pilot = self.refitter(
            replace(self.setting, data=mine), seed, Effort(1, 1000, 1000, 0.9, 50)
        )
        dense = self.refitter.start.scale.ndim == 2
        return self if pilot.problem else replace(self, start=Start.around(pilot.vectors, dense))

    def run(
        self,
        measure: Callable[[Trial], np.ndarray],
        truths: Point,
        seed: Sequence[int],
        label: str,
        executor: Any = None,
        checkpoint: Checkpoint | None = None,
    ) -> Measured:
        parts = spans(count(truths), BATCH)
        jobs = {f"{label} {at}": (take(truths, part), [*seed, at]) for at, part in enumerate(parts)}
        done = dict(checkpoint.done if checkpoint else {})
        left = [key for key in jobs if key not in done]
        work = partial(self._batch, measure)
        results = run_jobs(work, [jobs[key] for key in left], label, executor, BATCH)
        for result, key in zip(results, left, strict=True):
            done[key] = result
            if checkpoint:
                checkpoint.save(key, result)
        return account([row for key in jobs for row in done[key]])

    def _batch(self, measure: Callable[[Trial], np.ndarray], job: tuple[Point, list]) -> list:
        """For each simulation, its measurements or the reason why there are none."""
        truths, seed = job
        data, usable = simulate_data(self.source, truths, np.random.default_rng(seed))
        return [
            self.trial(measure, take(truths | data, slice(row, row + 1)), [*seed, row + 1])
            if usable[row]
            else ABSURD
            for row in range(count(truths))
        ]

    def trial(self, measure: Callable[[Trial], np.ndarray], truth: Point, seed: list) -> Any:
        """Fit the data that `truth` holds. Returns the measurements, or why there are none."""
        check_interrupt()
        refitter, data = self.refitter, {mine: truth[name][0] for name, mine in self.names.items()}
        if self.select:
            with users_turn:
                choice = self.select({name: values.copy() for name, values in data.items()})
                if choice is None:
                    return UNREPORTED
                refitter, data = self._selected(choice, data)
        posterior = refitter(replace(self.setting, data=data), seed, self.effort, self.start)
        if posterior.problem:
            return posterior.problem
        draws = refitter.point(posterior, self.kept_draws)
        draws |= {name: np.broadcast_to(v, (count(draws), *v.shape)) for name, v in data.items()}
        return measure(Trial(refitter.model, truth, draws, np.random.default_rng(seed))).tolist()

    def _selected(self, choice: Any, data: Point) -> tuple[Refitter, Point]:
        values = dict(choice) if isinstance(choice, Mapping) else {}
        key = tuple(sorted(values)) if isinstance(choice, Mapping) else id(choice)
        if key not in self._chosen:
            model = self.refitter.model if isinstance(key, tuple) else open_model(choice)
            ready = Refitter.cold(model.accepting([*data, *values]))
            self._chosen[key] = choice, ready  # Holding the choice keeps its id from being reused.
            if len(self._chosen) > MOST_COMPILED:
                self._chosen.popitem(last=False)
        self._chosen.move_to_end(key)
        refitter = self._chosen[key][1]
        data = data | {name: np.asarray(value) for name, value in values.items()}
        for name, array in data.items():
            if array.shape != (shape := refitter.model.shapes[name]):
                raise InputError(
                    f"After select, {name} has shape {array.shape}; the model needs {shape}."
                )
        return refitter, data
