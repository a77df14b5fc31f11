"""The model's variables as one unconstrained vector, where samplers and estimators work."""

from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace

from bayescheck.engine.points import Point
from bayescheck.engine.program import Graph, Program, stabilised


class Space:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.is_smooth = not any(map(program.is_discrete, program.free))
        forward = [self._apply("forward", name, program.inputs[name]) for name in program.free]
        self._forward = Graph(program, forward)
        self.shapes = dict(zip(program.free, self._shapes(), strict=True))
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes.values()]).tolist()
        self.parts = dict(zip(program.free, map(slice, [0, *ends], ends), strict=False))
        self.size = ends[-1]
        self.vector = pt.tensor("vector", shape=(self.size,))

    def _apply(self, method: str, name: str, value: Variable) -> Variable:
        """A transform can depend on other variables, as when one bounds another."""
        rv = self.program.model[name]
        transform = self.program.model.rvs_to_transforms[rv]
        if transform is None:
            return pt.constant(0.0) if method == "log_jac_det" else value
        return self.program.close([getattr(transform, method)(value, *rv.owner.inputs)])[0]

    def _shapes(self) -> list[tuple[int, ...]]:
        shapes = self.program.shapes
        ones = {name: np.ones((1, *shapes[name])) for name in self.program.free}
        return [values.shape[1:] for values in self._forward(ones)]

    def flatten(self, point: Point) -> np.ndarray:
        """(draw, coordinate)."""
        pieces = [values.reshape(len(values), -1) for values in self._forward.over(point)]
        return np.concatenate(pieces, axis=1, dtype=float)

    def unpack(self, vector: Variable) -> tuple[dict[Variable, Variable], Variable]:
        """Each input in terms of a vector, and the log Jacobian of that map."""
        values: dict[Variable, Variable] = {}
        jacobian = pt.constant(0.0, dtype="float64")
        for name, part in self.parts.items():
            shape, target = self.shapes[name], self.program.inputs[name]
            piece = vector[part].reshape(shape) if shape else vector[part.start]
            piece = piece.astype(target.type.dtype)
            graphs = [self._apply(method, name, piece) for method in ("backward", "log_jac_det")]
            value, change = clone_replace(graphs, values, rebuild_strict=False)
            values[target] = pt.specify_shape(value, target.type.shape) if value.ndim else value
            jacobian += change.sum()
        return values, jacobian

    @cached_property
    def _backward(self) -> Graph:
        values, jacobian = self.unpack(self.vector)
        return Graph(self.program, stabilised([*values.values(), jacobian]), {"": self.vector})

    def constrain(self, vectors: np.ndarray) -> tuple[Point, np.ndarray]:
        """The point at these vectors, and the log Jacobian there."""
        *values, jacobian = self._backward.over({"": vectors})
        return dict(zip(self.program.free, values, strict=True)), jacobian
