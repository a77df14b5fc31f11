"""Unrolls a time-series distribution into each step's distribution given the values before it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable, graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from bayescheck.graph.operations import op_name


class Process(NamedTuple):
    """A series as its first values, which have a distribution of their own, and its steps."""

    steps: Variable
    """A random graph: every later value, given the outcome's input."""
    axis: int
    """Of time."""
    n_start: int = 0
    start_logp: Variable | None = None
    continued: Variable | None = None
    """A random graph: a whole new series from the input's first values."""


def is_process(rv: Variable) -> bool:
    """Whether the variable is drawn a step at a time."""
    return op_name(rv) in UNROLL or any(op_name(v) == "Scan" for v in _own_graph(rv))


def unrolled(rv: Variable, y: Variable) -> Process | None:
    """None if a step's distribution depends on more than the series' earlier values."""
    return UNROLL.get(op_name(rv), _scanned)(rv, y)


def _is_custom(rv: Variable) -> bool:
    return getattr(rv.owner.op, "inline_logprob", False)


def _inlined(rv: Variable) -> Variable:
    return rv.owner.op.fgraph.bind(rv.owner.inputs)[rv.index]


def _own_graph(rv: Variable) -> list[Variable]:
    """The random part of a distribution that is defined by how it is drawn."""
    if not _is_custom(rv):
        return []
    inner = ancestors([rv.owner.op.inner_outputs[rv.index]])
    return [v for v in inner if v.owner and any(map(_is_generator, v.owner.inputs))]


def _is_generator(var: Variable) -> bool:
    return isinstance(var.type, RandomType)


def _started(rv: Variable, position: int, start: Variable) -> Variable:
    inputs = list(rv.owner.inputs)
    inputs[position] = start.astype(inputs[position].type.dtype)
    return rv.owner.op.fgraph.bind(inputs)[rv.index]


def _autoregression(rv: Variable, y: Variable) -> Process | None:
    (rho, sigma, init, *_), order = rv.owner.inputs, rv.owner.op.ar_order
    first, start = int(rv.owner.op.constant_term), y[..., :order]
    mean = sum(rho[..., first + i, None] * y[..., order - i - 1 : -i - 1] for i in range(order))
    steps = pm.Normal.dist(mean + rho[..., :1] if first else mean, sigma[..., None])
    if op_name(init) == "MvNormalRV":
        centre, covariance = init.owner.op.dist_params(init.owner)
        lower = pt.linalg.cholesky(covariance)
        white = pt.linalg.solve_triangular(lower, start - centre, lower=True, b_ndim=1)
        logp = -(white**2 + np.log(2 * np.pi)) / 2 - pt.log(pt.diagonal(lower, 0, -2, -1))
    elif init.owner.op.ndim_supp:
        return None
    else:
        logp = pm.logp(init, start, warn_rvs=False)
    return Process(steps, y.ndim - 1, order, logp, _started(rv, 2, start))


def _random_walk(rv: Variable, y: Variable) -> Process:
    init, innovation, _ = rv.owner.inputs
    axis = y.ndim - 1 - init.owner.op.ndim_supp
    series = pt.moveaxis(y, axis, 0)
    steps = pt.moveaxis(series[:-1] + innovation, 0, axis)
    logp = pt.moveaxis(pm.logp(init, series[:1], warn_rvs=False), 0, axis)
    return Process(steps, axis, 1, logp, _started(rv, 0, series[:1]))


def _garch(rv: Variable, y: Variable) -> Process:
    omega, alpha, beta, initial = rv.owner.inputs[:4]
    series = pt.moveaxis(y, -1, 0)
    first = initial**2 * pt.ones_like(series[0])
    later = pytensor.scan(
        lambda value, variance, w, a, b: w + a * value**2 + b * variance,
        sequences=[series[:-1]],
        outputs_info=[first],
        non_sequences=[omega, alpha, beta],
        return_updates=False,
    )
    variance = pt.moveaxis(pt.concatenate([first[None], later]), 0, -1)
    return Process(pm.Normal.dist(0, pt.sqrt(variance)), y.ndim - 1)


def _euler_maruyama(rv: Variable, y: Variable) -> Process:
    (init, _, *parameters, _), op = rv.owner.inputs, rv.owner.op
    drift, diffusion = op.sde_fn(y[..., :-1], *(p[..., None] for p in parameters))
    steps = pm.Normal.dist(y[..., :-1] + op.dt * drift, pt.sqrt(op.dt) * diffusion)
    logp = pm.logp(init, y[..., 0], warn_rvs=False)[..., None]
    return Process(steps, y.ndim - 1, 1, logp, _started(rv, 0, y[..., 0]))


def _scanned(rv: Variable, y: Variable) -> Process | None:
    """A `scan` whose only state is the series itself."""
    series = _inlined(rv)
    output = series.owner.inputs[0] if op_name(series) == "Subtensor" else series
    if not (output.owner and isinstance(op := output.owner.op, Scan)) or op.info.as_while:
        return None
    outer, n = output.owner.inputs, y.type.shape[0]
    inner = [var.type() for var in op.inner_inputs]
    own = op.get_oinp_iinp_iout_oout_mappings()["inner_out_from_outer_out"][output.index][-1]
    step = op.fgraph.bind(inner)[own]
    given = dict(zip(op.inner_non_seqs(inner), op.outer_non_seqs(outer), strict=True))
    given |= {v: pt.random.shared_rng(seed=0) for v in inner if _is_generator(v)}
    by_step = {v: s[:n] for v, s in zip(op.inner_seqs(inner), op.outer_seqs(outer), strict=True)}
    states = zip(
        [*op.inner_mitsot_grouped(inner), *([v] for v in op.inner_sitsot(inner))],
        [*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices],
        [*op.outer_mitsot(outer), *op.outer_sitsot(outer)],
        output.owner.outputs,
        strict=False,
    )
    for variables, taps, buffer, state in states:
        if state is output:
            depth = -min(taps)
            history = pt.concatenate([buffer[:depth], y.astype(buffer.type.dtype)])
            by_step |= {v: history[depth + t :][:n] for v, t in zip(variables, taps, strict=True)}
    is_read = set(ancestors([step]))
    has_other_state = any(v in is_read and v not in given | by_step for v in inner)
    if has_other_state or is_random([*given.values(), *by_step.values()]):
        return None
    steps = _every_step(graph_replace(step, given, strict=False), by_step, n)
    return None if steps is None else Process(steps, 0)


def _is_draw(var: Variable) -> bool:
    is_random = var.owner and isinstance(var.owner.op, RandomVariable | SymbolicRandomVariable)
    return bool(is_random) and not _is_generator(var)


def is_random(graphs: list[Variable]) -> bool:
    """Whether the graphs draw anything."""
    return any(map(_is_draw, ancestors(graphs)))


def _every_step(step: Variable, by_step: dict[Variable, Variable], n: int) -> Variable | None:
    """One step's graph for all the steps at once, with fresh noise in each."""
    draws = [var for var in ancestors([step]) if _is_draw(var)]
    if len(draws) != 1 or not isinstance(draws[0].owner.op, RandomVariable):
        return None
    noise = vectorize_graph(draws[0], by_step)
    if noise.ndim == draws[0].ndim:
        noise = change_dist_size(noise, (n,), expand=True)
    if step is draws[0]:
        return noise
    slot = draws[0].type()
    return vectorize_graph(graph_replace(step, {draws[0]: slot}), by_step | {slot: noise})


UNROLL: dict[str, Callable[[Variable, Variable], Process | None]] = {
    "AutoRegressiveRV": _autoregression,
    "RandomWalkRV": _random_walk,
    "GARCH11RV": _garch,
    "EulerMaruyamaRV": _euler_maruyama,
}
