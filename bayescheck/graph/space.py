"""The model's variables as one unconstrained vector, where samplers and estimators work."""

from collections.abc import Mapping

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace

from bayescheck.graph.draws import Draws
from bayescheck.graph.expressions import Expression, Expressions, stabilised
from bayescheck.graph.locking import built_once


class UnconstrainedSpace:
    """`parts` has the place of each free variable in the vector."""

    def __init__(self, expressions: Expressions) -> None:
        self.expressions, variables = expressions, expressions.variables
        self.is_smooth = not any(map(variables.is_discrete, variables.free))
        forward = [
            self.transformed("forward", name, expressions.inputs[name]) for name in variables.free
        ]
        self._forward = Expression(expressions, forward)
        self.shapes = dict(zip(variables.free, self._shapes(), strict=True))
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()]).tolist()
        self.parts = dict(zip(variables.free, map(slice, [0, *ends], ends), strict=False))
        self.size = ends[-1]
        self.vector = pt.tensor("vector", shape=(self.size,))

    def transformed(self, method: str, name: str, value: Variable) -> Variable:
        """One of a transform's methods, which can read other variables."""
        rv = self.expressions.variables.pymc_model[name]
        transform = self.expressions.variables.pymc_model.rvs_to_transforms[rv]
        if transform is None:
            return pt.constant(0.0) if method == "log_jac_det" else value
        return self.expressions.close([getattr(transform, method)(value, *rv.owner.inputs)])[0]

    def _shapes(self) -> list[tuple[int, ...]]:
        shapes = self.expressions.variables.shapes
        ones = {name: np.ones((1, *shapes[name])) for name in self.expressions.variables.free}
        return [values.shape[1:] for values in self._forward(ones)]

    @built_once
    def origin(self) -> np.ndarray:
        """Where PyMC would start sampling."""
        model = self.expressions.variables.pymc_model
        start = model.initial_point(random_seed=0)
        keys = [model.rvs_to_values[rv].name for rv in model.free_RVs]
        return np.concatenate([np.ravel(start[key]) for key in keys], dtype=float)

    @built_once
    def periodic(self) -> np.ndarray:
        """Which coordinates are angles, along which the density repeats every 2 pi."""
        mask = np.zeros(self.size, bool)
        for name, part in self.parts.items():
            mask[part] = self.expressions.variables.transform(name) == "circular"
        return mask

    def flatten(self, draws: Draws) -> np.ndarray:
        """The draws as vectors: (draw, coordinate)."""
        pieces = [values.reshape(len(values), -1) for values in self._forward.over(draws)]
        return np.concatenate(pieces, axis=1, dtype=float)

    def unpack(self, vector: Variable) -> tuple[dict[Variable, Variable], Variable]:
        """Each input in terms of a vector, and the log Jacobian of that map."""
        values: dict[Variable, Variable] = {}
        jacobian = pt.constant(0.0, dtype="float64")
        for name, part in self.parts.items():
            shape, target = self.shapes[name], self.expressions.inputs[name]
            piece = vector[part].reshape(shape) if shape else vector[part.start]
            piece = piece.astype(target.type.dtype)
            graphs = [
                self.transformed(method, name, piece) for method in ("backward", "log_jac_det")
            ]
            value, change = clone_replace(graphs, values, rebuild_strict=False)
            values[target] = pt.specify_shape(value, target.type.shape) if value.ndim else value
            jacobian += change.sum()
        return values, jacobian

    @built_once
    def _backward(self) -> Expression:
        values, jacobian = self.unpack(self.vector)
        return Expression(
            self.expressions, stabilised([*values.values(), jacobian]), {"": self.vector}
        )

    def constrain(
        self,
        vectors: np.ndarray,
        data: Mapping[str, np.ndarray] | None = None,
        draws: Draws | None = None,
    ) -> tuple[Draws, np.ndarray]:
        """The draws at these vectors, and the log Jacobian there.

        A transform can read the data: `data` replaces them for all vectors, `draws` for each.
        """
        *values, jacobian = self._backward.over({"": vectors} | (draws or {}), given=data)
        return dict(zip(self.expressions.variables.free, values, strict=True)), jacobian
