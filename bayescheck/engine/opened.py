"""A model with the roles of its terms: everything that a check may ask of a model."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.graph import Variable
from pytensor.tensor import TensorType

from bayescheck.common.errors import InputError, Unavailable, check_choice
from bayescheck.common.text import listing
from bayescheck.engine import bambi_draws
from bayescheck.engine.density import Density
from bayescheck.engine.named_dims import lowered
from bayescheck.engine.points import Point, count, summed
from bayescheck.engine.program import Graph, Program, constant_values
from bayescheck.engine.response import Response
from bayescheck.engine.space import Space
from bayescheck.engine.terms import IMPROPER, Role, Structure, infer_roles, op_name
from bayescheck.engine.tiling import tiles
from bayescheck.fit.draws import Fit, chosen
from bayescheck.fit.labels import aligned, element_labels
from bayescheck.numerics.pointwise import Tile

ROLES = ("prior", "group", "offset", "imputed", "likelihood")


class Opened(Program):
    def __init__(
        self, model: Any, overrides: Mapping[str, str] | None = None, containers: Sequence[str] = ()
    ) -> None:
        self.bambi = bambi_draws.built(model) if bambi_draws.is_bambi(model) else None
        inner = self.bambi.backend.model if self.bambi else model
        if not isinstance(inner, pm.Model):
            kind = type(model).__name__
            raise InputError(f"model must be a pymc.Model or a Bambi model; got {kind}.")
        super().__init__(lowered(inner), containers)
        self.source, self.overrides = model, dict(overrides or {})
        self.structure = Structure(self)
        self.roles = infer_roles(self.structure)
        for name in chosen(list(self.overrides) or None, list(self.roles), "the model's terms"):
            if name in self.overrides:
                allowed = ROLES[:-1] if name in self.free else ("prior", "likelihood")
                check_choice(f"The role of {name}", self.overrides[name], allowed)
                self.roles[name] = Role(self.overrides[name], "set by you")
        self._responses: dict[str, Response] = {}
        self._wider: dict[tuple[str, ...], Opened] = {}
        self.samplers: dict[Any, Any] = {}

    def __reduce__(self) -> tuple:
        return Opened, (self.source, self.overrides, self.containers)

    def accepting(self, names: Sequence[str]) -> "Opened":
        """The same model, ready to take new values for these observed variables and `pm.Data`."""
        known = [*self.observed, *(variable.name for variable in self.model.data_vars)]
        more = sorted(set(chosen(names, known, "the model's data")) - set(self.data))
        if more and (key := (*self.containers, *more)) not in self._wider:
            self._wider[key] = Opened(self.source, self.overrides, key)
        return self._wider[key] if more else self

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role.role in roles]

    @property
    def likelihood(self) -> list[str]:
        """The terms that hold the data. Asks rather than guess about a Potential."""
        for name in self.named("unknown"):
            raise Unavailable(
                f"The graph does not settle whether the Potential {name} is prior or likelihood.",
                f'Pass bc.roles(model, {{"{name}": "prior"}}) as the model, or "likelihood".',
            )
        return self.named("likelihood")

    @property
    def improper(self) -> list[str]:
        """Variables with a flat prior that no Potential makes up for."""
        priors = set(self.named("prior")).intersection(self.potentials)
        covered = {parent for name in priors for parent in self.structure.parents(name)}
        return [n for n in self.free if op_name(self.model[n]) in IMPROPER and n not in covered]

    @cached_property
    def space(self) -> Space:
        return Space(self)

    @cached_property
    def density(self) -> Density:
        return Density(self)

    def response(self, name: str) -> Response:
        if name not in self._responses:
            self._responses[name] = Response(self, name)
        return self._responses[name]

    def pointwise_graph(self, name: str) -> Variable:
        """A likelihood term's log density for each observation, given all the others."""
        term = self.logp[name]
        if name in self.observed and self.response(name).is_one_normal_vector:
            return self.response(name).conditional_logp()
        while name in self.potentials and op_name(term) in ("Sum", "ViewOp", "Identity"):
            term = term.owner.inputs[0]
        return term

    def pointwise(self, name: str) -> Graph:
        if name in self.observed and not self.is_joint(name):
            return self.term(name)
        return self.graph(("pointwise", name), lambda: [self.pointwise_graph(name)], True)

    def pointwise_shape(self, name: str) -> tuple[int, ...]:
        trial = {
            n: np.full((1, *self.shapes[n]), 0 if self.is_discrete(n) else 0.5) for n in self.free
        }
        return self.pointwise(name)(trial)[0].shape[1:]

    def tiles(self, name: str, point: Point) -> Iterator[Tile]:
        return tiles(self.pointwise(name), point, self.pointwise_shape(name))

    def log_density(self, names: Sequence[str], point: Point) -> np.ndarray:
        """The sum of these terms at each draw."""
        graphs = map(self.term, names)
        return sum((g.over(point, reduce=summed)[0] for g in graphs), np.zeros(count(point)))

    def is_joint(self, name: str) -> bool:
        """Whether the pointwise densities are conditional ones, which do not add up."""
        return name in self.observed and self.response(name).is_one_normal_vector

    def describe(self, name: str) -> str:
        try:
            text = self.model[name].str_repr()
        except AttributeError:
            return op_name(self.model[name]).removesuffix("RV")
        return text.removeprefix(name).strip(" ~=")

    def point_of(self, fit: Fit) -> Point:
        """The fit's draws of the free variables, laid out as the model has them."""
        point = {
            name: self._aligned(fit, name, self.shapes[name])
            for name in self.free
            if name in fit.posterior
        }
        if fit.attribute("modeling_interface") == "bambi":
            point = self.internal(point)
        for name in self.free:
            if name not in point:
                point[name] = self._recovered(fit, name, point)
        rounded = [name for name, values in point.items() if values.dtype == np.float32]
        if any(self.space.shapes[name] != self.shapes[name] for name in rounded):
            # Single precision breaks a constraint such as a sum of zero; a round trip mends it.
            exact = self.space.constrain(self.space.flatten(point))[0]
            point |= {n: np.where(np.isfinite(exact[n]), exact[n], point[n]) for n in rounded}
        return point

    def _aligned(self, fit: Fit, name: str, shape: Sequence[int]) -> np.ndarray:
        what = f"{name} in the fit and in the model"
        return fit.read(aligned(fit.posterior[name], self.layout(name, shape), what))

    def _recovered(self, fit: Fit, name: str, point: Point) -> np.ndarray:
        """A dropped offset, solved from a stored effect that is a straight line in it."""
        shape = (fit.n_draws, *self.shapes[name])
        for effect in self.derived:
            needs = set(self.structure.sources([self.model[effect]]))
            if effect not in fit.posterior or needs - set(point) != {name}:
                continue
            zero, one, two = (
                self.derive([effect], point | {name: np.full(shape, value)})[effect]
                for value in (0.0, 1.0, 2.0)
            )
            if zero.shape == shape and np.allclose(two - one, one - zero):
                found = (self._aligned(fit, effect, shape[1:]) - zero) / (one - zero)
                again = self.derive([effect], point | {name: found})[effect]
                if np.allclose(again, zero + found * (one - zero)):
                    return found
        raise InputError(
            f"The fit has no draws of the model's variable {name} (it has "
            f"{listing(fit.posterior)}). Pass the model that was sampled, and keep all its free "
            "variables in the fit."
        )

    def reported(self, point: Point, names: Sequence[str]) -> Point:
        """Free and derived variables as the user's own sampler would report them."""
        derived = [name for name in names if name in self.derived]
        values = point | (self.derive(derived, point) if derived else {})
        if self.bambi:
            values = bambi_draws.shift_intercepts(self.bambi, values, -1)
        return {name: values[name] for name in names}

    def internal(self, values: Point) -> Point:
        """The inverse of `reported`."""
        return bambi_draws.shift_intercepts(self.bambi, values, +1) if self.bambi else values

    @cached_property
    def reported_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the free and the derived variables."""
        values = self.reported(self.space.constrain(self.origin[None])[0], self.free + self.derived)
        return {name: array.shape[1:] for name, array in values.items()}

    @cached_property
    def origin(self) -> np.ndarray:
        """Where PyMC would start sampling, in unconstrained space."""
        start = self.model.initial_point(random_seed=0)
        keys = [self.model.rvs_to_values[rv].name for rv in self.model.free_RVs]
        return np.concatenate([np.ravel(start[key]) for key in keys], dtype=float)

    def labels(self, name: str) -> list[str]:
        return element_labels(name, self.layout(name, self.reported_shapes[name]))

    @property
    def leading(self) -> list[str]:
        """The variables that a paper would report: the top level, or what the model names."""
        named = getattr(self.model, "reported_names", None)
        return list(named or (name for name in self.named("prior") if name in self.free))

    def series(self, values: Point) -> dict[str, np.ndarray]:
        """The draws of every element, by label."""
        series: dict[str, np.ndarray] = {}
        for name, draws in values.items():
            labels = element_labels(name, self.layout(name, draws.shape[1:]))
            series.update(zip(labels, draws.reshape(len(draws), -1).T, strict=True))
        return series

    def as_fit(self, values: Point, n_chains: int, original: Fit) -> xr.DataTree:
        """New draws as InferenceData, with the original's data."""
        arrays = {}
        for name, draws in values.items():
            layout = self.layout(name, draws.shape[1:])
            chains = np.array(draws).reshape(n_chains, -1, *layout.shape)
            arrays[name] = xr.DataArray(chains, layout.coords, ("chain", "draw", *layout.dims))
        posterior = xr.Dataset(arrays, attrs={"modeling_interface": "bambi"} if self.bambi else {})
        groups = {
            name: xr.Dataset(original.group(name)).copy(deep=True)
            for name in ("observed_data", "constant_data")
            if original.group(name)
        }
        labelled = posterior.assign_coords(
            {dim: posterior.get_index(dim) for dim in posterior.dims}
        )
        return xr.DataTree.from_dict({"posterior": labelled, **groups})

    def observed_mask(self, name: str) -> np.ndarray | None:
        """Which entries of a partly imputed variable were observed."""
        whole = name.removesuffix("_observed")
        if self.roles.get(f"{whole}_unobserved", Role("", "")).role != "imputed" or whole == name:
            return None
        marks = {n: np.full((1, *shape), int(n == name)) for n, shape in self.shapes.items()}
        return self.derive([whole], marks)[whole][0] == 1

    def constants(self, name: str) -> list[tuple[str, np.ndarray, bool]]:
        """Each array of data: its name if it has one, and whether this variable is built on it."""
        rv, upstream = self.model[name], self.structure.upstream
        censored = op_name(rv) == "CensoredRV"
        used = upstream(rv.owner.inputs[: 1 if censored else None])
        # Censoring bounds are often made from the outcome, so they are no covariates.
        barred = set(upstream(rv.owner.inputs[1:]) if censored else ()).difference(used)
        barred.update(upstream([self.model.rvs_to_values[v] for v in self.model.observed_RVs]))
        roots = dict.fromkeys([*self.model.data_vars, *reversed(used)])
        arrays = [
            v
            for v in roots
            if v.owner is None
            and isinstance(v.type, TensorType)
            and v.type.ndim
            and (v in used or v not in barred)
        ]
        names = [v.name if v in self.model.data_vars else "" for v in arrays]
        return list(zip(names, constant_values(arrays), [v in used for v in arrays], strict=True))

    def is_plain(self, name: str) -> bool:
        """Whether a continuous variable's prior is just its distribution, with no constraint."""
        transform = self.model.rvs_to_transforms[self.model[name]]
        shaped = any(name in self.structure.parents(potential) for potential in self.potentials)
        ordered = getattr(transform, "name", "") in ("ordered", "chain")
        return not (shaped or ordered or self.is_discrete(name))
