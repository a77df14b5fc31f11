"""Clusters that only the user's table knows of, in shuffled rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from families import FAMILIES, design
from faults import N
from scipy import optimize, stats


@dataclass(frozen=True)
class Clusters:
    """Normal effects, whose sd is the size, for subjects with `rows` rows each."""

    rows: int
    code: str = "groups"

    def case(self, size, rng):
        family, x, subject = FAMILIES["normal"], design(N, rng), rng.permutation(N) // self.rows
        y = rng.normal(family.eta(family.truth, x) + rng.normal(0, size, N // self.rows)[subject])
        table = pd.DataFrame({"subject": np.char.add("S", subject.astype(str))})
        return *family.fitted(x, y, rng), table

    def size(self):
        """Where the F test has 99% power at 5%. The effects scale F by 1 + rows * size^2."""
        null = stats.f(N // self.rows - 1, N - N // self.rows)
        return optimize.brentq(
            lambda size: null.sf(null.isf(0.05) / (1 + self.rows * size**2)) - 0.99, 0, 5
        )


FAULTS = {"clusters only in the table": Clusters(5), "pairs only in the table": Clusters(2)}
