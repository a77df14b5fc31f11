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
from bayescheck.graph.draws import Draws, count, take
from bayescheck.graph.model import ModelGraph
from bayescheck.graph.opening import open_model
from bayescheck.graph.simulation import simulate_data
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.config import Initialisation, SamplerConfig
from bayescheck.refit.jobs import check_interrupt, run_jobs
from bayescheck.refit.refitter import Refitter
from bayescheck.refit.target import AS_FITTED, Target

BATCH = 5
MAX_COMPILED = 64
ABSURD, UNREPORTED = "absurd", "unreported"


class Replication(NamedTuple):
    """`truth` is one draw of the source's variables and `draws` are the fitted model's.

    Each also holds the simulated data, under that model's names.
    """

    model: ModelGraph
    truth: Draws
    draws: Draws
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


def receiving(model: ModelGraph, source: ModelGraph) -> tuple[ModelGraph, dict[str, str]]:
    """The model, ready for a simulator's data, and its own name for each simulated variable."""
    names = {name: name for name in source.variables.observed}
    if len(names) == len(model.variables.observed) == 1:
        names = dict(zip(source.variables.observed, model.variables.observed, strict=True))
    hidden = [name for name in model.roles.likelihood if name in model.variables.potentials]
    if model is source or not names:
        return model, names
    holders = model.variables.container_values
    strays = set(names.values()) - {*model.variables.observed, *holders}
    if (
        strays
        or set(model.variables.observed) - set(names.values())
        or (hidden and set(names.values()) <= set(model.variables.observed))
    ):
        raise InputError(
            f"The simulator gives {listing(names)}, but the model's data are in "
            f"{listing([*model.variables.observed, *hidden])}. Use the same names. For a Potential, hold its "
            "data in a pm.Data that is named as the simulator's variable."
        )
    model = model.accepting(list(names.values()))
    for theirs, mine in names.items():
        if source.variables.shapes[theirs] != model.variables.shapes[mine]:
            raise InputError(
                f"The simulator gives {theirs} the shape {source.variables.shapes[theirs]}, but the model "
                f"needs {model.variables.shapes[mine]}."
            )
        if model.variables.is_discrete(mine) and not source.variables.is_discrete(theirs):
            raise InputError(f"The simulator's {theirs} is continuous, but the model needs counts.")
    return model, names


@dataclass(frozen=True, eq=False)
class SimulationStudy:
    """No refit starts from its truth, which would hide a sampler that cannot find its way there.

    `select` sees each data set, and returns a model to fit, values for the model's `pm.Data`, or
    None if nothing would be reported.
    """

    refitter: Refitter
    source: ModelGraph
    names: Mapping[str, str]
    config: SamplerConfig
    kept_draws: int
    target: Target = AS_FITTED
    start: Initialisation | None = None
    select: Callable[..., Any] | None = None
    _chosen: OrderedDict = field(default_factory=OrderedDict)

    def warmed(self, truth: Draws, seed: Sequence[int]) -> "SimulationStudy":
        """At a fixed truth the posteriors are alike, so one extra fit gives them all a start."""
        data, usable = simulate_data(self.source, truth, np.random.default_rng(seed))
        if self.select or not usable[0]:
            return self
        mine = {self.names[name]: values[0] for name, values in data.items()}
        pilot = self.refitter(
            replace(self.target, data=mine), seed, SamplerConfig(1, 1000, 1000, 0.9, 50)
        )
        dense = self.refitter.start.scale.ndim == 2
        return (
            self
            if pilot.problem
            else replace(self, start=Initialisation.around(pilot.vectors, dense))
        )

    def run(
        self,
        measure: Callable[[Replication], np.ndarray],
        truths: Draws,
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

    def _batch(self, measure: Callable[[Replication], np.ndarray], job: tuple[Draws, list]) -> list:
        """For each simulation, its measurements or the reason why there are none."""
        truths, seed = job
        data, usable = simulate_data(self.source, truths, np.random.default_rng(seed))
        return [
            self.trial(measure, take(truths | data, slice(row, row + 1)), [*seed, row + 1])
            if usable[row]
            else ABSURD
            for row in range(count(truths))
        ]

    def trial(self, measure: Callable[[Replication], np.ndarray], truth: Draws, seed: list) -> Any:
        """Fit the data that `truth` holds. Returns the measurements, or why there are none."""
        check_interrupt()
        refitter, data = self.refitter, {mine: truth[name][0] for name, mine in self.names.items()}
        if self.select:
            with users_turn:
                choice = self.select({name: values.copy() for name, values in data.items()})
                if choice is None:
                    return UNREPORTED
                refitter, data = self._selected(choice, data)
        posterior = refitter(replace(self.target, data=data), seed, self.config, self.start)
        if posterior.problem:
            return posterior.problem
        draws = refitter.draws(posterior, self.kept_draws)
        draws |= {name: np.broadcast_to(v, (count(draws), *v.shape)) for name, v in data.items()}
        return measure(
            Replication(refitter.model, truth, draws, np.random.default_rng(seed))
        ).tolist()

    def _selected(self, choice: Any, data: Draws) -> tuple[Refitter, Draws]:
        values = dict(choice) if isinstance(choice, Mapping) else {}
        key = tuple(sorted(values)) if isinstance(choice, Mapping) else id(choice)
        if key not in self._chosen:
            model = self.refitter.model if isinstance(key, tuple) else open_model(choice)
            ready = Refitter.cold(model.accepting([*data, *values]))
            self._chosen[key] = choice, ready  # Holding the choice keeps its id from being reused.
            if len(self._chosen) > MAX_COMPILED:
                self._chosen.popitem(last=False)
        self._chosen.move_to_end(key)
        refitter = self._chosen[key][1]
        data = data | {name: np.asarray(value) for name, value in values.items()}
        for name, array in data.items():
            if array.shape != (shape := refitter.model.variables.shapes[name]):
                raise InputError(
                    f"After select, {name} has shape {array.shape}; the model needs {shape}."
                )
        return refitter, data
