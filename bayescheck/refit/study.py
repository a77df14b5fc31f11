"""Repeats an experiment: simulate data at a truth, refit, and measure the posterior."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Mapping, Sequence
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
from bayescheck.graph.simulation import drawn_given_data, simulate_experiment
from bayescheck.refit.checkpoint import Checkpoint
from bayescheck.refit.config import Initialisation, SamplerConfig
from bayescheck.refit.jobs import check_interrupt, run_jobs
from bayescheck.refit.refitter import Refitter
from bayescheck.refit.target import AS_FITTED, Target

# Simulations in one job. It is part of a checkpoint's keys and of the seeds, so it cannot change.
BATCH = 5
# A judgement: the selected models to keep compiled, which bounds memory.
MAX_COMPILED = 64
# A judgement: fewer successful refits than this cannot be summarised at all.
MIN_RESULTS = 5
PILOT = SamplerConfig(chains=1, tune=1000, draws=1000, target_accept=0.9, min_ess=50)
# Why a simulation was not fitted: its data overflowed, or the selection step reported nothing.
ABSURD, UNREPORTED = "absurd", "unreported"


class Replication(NamedTuple):
    """`truth` is one draw of the source's variables and `draws` are the fitted model's.

    Each also holds the simulated data, under that model's names.
    """

    model: ModelGraph
    truth: Draws
    draws: Draws
    rng: np.random.Generator


type Measure = Callable[[Replication], np.ndarray]


class Measured(NamedTuple):
    """`values` has a row for each simulation in `kept`. `problems` counts the others by cause.

    `samplers` counts the refits that each sampler made in this run, so none from a checkpoint.
    """

    values: np.ndarray
    kept: np.ndarray
    problems: Counter
    samplers: Counter


def account(rows: Sequence[Any], samplers: Counter) -> Measured:
    """Each row is a result, or the reason why there is none."""
    kept = np.flatnonzero([not isinstance(row, str) for row in rows])
    problems = Counter(row for row in rows if isinstance(row, str))
    if len(kept) < min(MIN_RESULTS, len(rows)):
        causes = ", ".join(f"{cause}: {n:,}" for cause, n in problems.items())
        reason = f"Only {len(kept)} of {len(rows):,} refits gave a result ({causes})."
        raise RefitsFailed(reason, "Narrow the priors, or reparameterise the model.")
    return Measured(np.array([rows[row] for row in kept.tolist()]), kept, problems, samplers)


def receiving(model: ModelGraph, source: ModelGraph) -> tuple[ModelGraph, dict[str, str]]:
    """The model, ready for a simulator's data, and its own name for each simulated variable."""
    simulated, observed = source.variables.observed, model.variables.observed
    names = {name: name for name in simulated}
    if len(simulated) == len(observed) == 1:
        names = dict(zip(simulated, observed, strict=True))
    if model is source or not names:
        return model, names
    _check_names(model, names)
    model = model.accepting(list(names.values()))
    for source_name, name in names.items():
        given, needed = source.variables.shapes[source_name], model.variables.shapes[name]
        if given != needed:
            raise InputError(
                f"The simulator gives {source_name} the shape {given}, but the model needs "
                f"{needed}."
            )
        if model.variables.is_discrete(name) and not source.variables.is_discrete(source_name):
            raise InputError(
                f"The simulator's {source_name} is continuous, but the model needs counts."
            )
    return model, names


def _check_names(model: ModelGraph, names: Mapping[str, str]) -> None:
    """Each simulated variable needs a place in the model, and each likelihood term new data."""
    variables, replaced = model.variables, set(names.values())
    observed = set(variables.observed)
    potentials = [name for name in model.roles.likelihood if name in variables.potentials]
    unknown = replaced - observed - set(variables.container_values)
    if unknown or observed - replaced or (potentials and replaced <= observed):
        raise InputError(
            f"The simulator gives {listing(names)}, but the model's data are in "
            f"{listing([*variables.observed, *potentials])}. Use the same names. For a Potential, "
            "hold its data in a pm.Data that is named as the simulator's variable."
        )


@dataclass(frozen=True, eq=False)
class SimulationStudy:
    """No refit starts from its truth, which would hide a sampler that cannot find its way there.

    `select` sees each data set, and returns a model to fit, values for the model's `pm.Data`, or
    None if nothing would be reported. The source's variables in `held` keep their true values,
    even if they are drawn given an observed variable.
    """

    refitter: Refitter
    source: ModelGraph
    names: Mapping[str, str]
    config: SamplerConfig
    kept_draws: int
    target: Target = AS_FITTED
    start: Initialisation | None = None
    select: Callable[..., Any] | None = None
    held: Collection[str] = ()
    _chosen: OrderedDict = field(default_factory=OrderedDict)

    def beside_real_data(self) -> "SimulationStudy":
        """Each refit sees the real data too, and both data sets share all the variables."""
        variables = self.source.variables
        return replace(self, target=Target(extra=variables.observed), held=variables.free)

    def _simulated(self, truths: Draws, seed: Sequence[int]) -> tuple[Draws, np.ndarray]:
        return simulate_experiment(self.source, truths, np.random.default_rng(seed), self.held)

    def _target(self, data: Draws) -> Target:
        """A prior reads the first data set, which must be the one that the truth was given."""
        if self.target.extra and drawn_given_data(self.source):
            return replace(self.target, data=self.target.extra, extra=data)
        return replace(self.target, data=data)

    def warmed(self, truth: Draws, seed: Sequence[int]) -> "SimulationStudy":
        """At a fixed truth the posteriors are alike, so one extra fit gives them all a start."""
        values, usable = self._simulated(truth, seed)
        if self.select or not usable[0]:
            return self
        renamed = {own: values[name][0] for name, own in self.names.items()}
        pilot = self.refitter(replace(self.target, data=renamed), seed, PILOT)
        dense = self.refitter.start.scale.ndim == 2
        return (
            self
            if pilot.problem
            else replace(self, start=Initialisation.around(pilot.vectors, dense))
        )

    def run(
        self,
        measure: Measure,
        truths: Draws,
        seed: Sequence[int],
        label: str,
        executor: Any = None,
        checkpoint: Checkpoint | None = None,
    ) -> Measured:
        """Measure a refit at each truth, skipping the batches that the checkpoint holds."""
        parts = spans(count(truths), BATCH)
        jobs = {f"{label} {at}": (take(truths, part), [*seed, at]) for at, part in enumerate(parts)}
        done = dict(checkpoint.done if checkpoint else {})
        left = [key for key in jobs if key not in done]
        work = partial(self._batch, measure)
        results = run_jobs(work, [jobs[key] for key in left], label, executor, BATCH)
        samplers: Counter = Counter()
        for (rows, used), key in zip(results, left, strict=True):
            done[key] = rows
            samplers += used
            if checkpoint:
                checkpoint.save(key, rows)
        return account([row for key in jobs for row in done[key]], samplers)

    def _batch(self, measure: Measure, job: tuple[Draws, list]) -> tuple[list, Counter]:
        """For each simulation, its measurements or why there are none; and the samplers used."""
        truths, seed = job
        values, usable = self._simulated(truths, seed)
        samplers: Counter = Counter()
        rows = [
            self.trial(measure, take(values, slice(row, row + 1)), [*seed, row + 1], samplers)
            if usable[row]
            else ABSURD
            for row in range(count(truths))
        ]
        return rows, samplers

    def trial(self, measure: Measure, truth: Draws, seed: list, samplers: Counter) -> list | str:
        """Fit the data that `truth` holds. Returns the measurements, or why there are none.

        The refit is counted in `samplers`.
        """
        check_interrupt()
        refitter, data = self.refitter, {own: truth[name][0] for name, own in self.names.items()}
        if self.select:
            with users_turn:
                choice = self.select({name: values.copy() for name, values in data.items()})
                if choice is None:
                    return UNREPORTED
                refitter, data = self._selected(choice, data)
        posterior = refitter(self._target(data), seed, self.config, self.start)
        samplers[posterior.sampler] += 1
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
