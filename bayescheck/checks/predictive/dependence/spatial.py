"""The test for dependence between nearby places."""

import re
from dataclasses import replace

import numpy as np

from bayescheck.checks.predictive.dependence.candidates import (
    Shown,
    in_cells,
    pair_chart,
    pair_test,
    typical,
)
from bayescheck.checks.predictive.misfit.battery import Battery
from bayescheck.checks.predictive.misfit.tests import Test
from bayescheck.common.charts import Chart
from bayescheck.data.covariates import Covariate
from bayescheck.numerics.pairs import nearest, on_sphere

# A judgement: the fewest distinct places that have near and far neighbours.
MIN_PLACES = 10
LATITUDE = re.compile(r"(?<![a-z])lat(?![a-z])|latitude")
LONGITUDE = re.compile(r"(?<![a-z])(lon|long|lng)(?![a-z])|longitude")


def spatial_tests(battery: Battery) -> list[Test]:
    """Moran's I between each place and its nearest. The rows of one place count as one value."""
    columns = [c for c in battery.covariates if c.kind == "place" and c.levels is None]
    if not columns:
        return []
    columns, points = _points(sorted(columns, key=lambda column: column.name))
    places, cells = np.unique(points, axis=0, return_inverse=True)
    if len(places) < MIN_PLACES:
        return []
    z, pairs = in_cells(battery.z, cells), nearest(places)
    test = pair_test(battery, "spatial", z, pairs, *columns, sides=1)
    values, where = typical(battery, z), " and ".join(column.name for column in columns)
    correlation = pairs.correlation(values)

    def words(name: str, _: object) -> str:
        return (
            f"Spatial dependence over {where}: residuals of {name} at neighbouring places have a "
            f"correlation of {correlation:.2f}, over {len(places):,} places."
        )

    def picture(name: str) -> Chart:
        total, weight = (
            np.bincount(pairs.first, pairs.weights * v, len(places))
            for v in (values[pairs.second], 1)
        )
        around = total / np.maximum(weight, 1e-100)
        title = f"Neighbours over {where}: {name}"
        return pair_chart(title, "mean residual of the neighbours", "residual", around, values)

    return [replace(test, evidence=Shown(abs(correlation), "spatial_field", words, picture))]


def _points(columns: list[Covariate]) -> tuple[list[Covariate], np.ndarray]:
    """The columns that give the places, and points whose distances rank as theirs do."""
    north, east = (
        [c for c in columns if pattern.search(c.name.lower()) and np.abs(c.values).max() <= limit]
        for pattern, limit in ((LATITUDE, 90), (LONGITUDE, 360))
    )
    if len(north) == len(east) == 1:
        return [*north, *east], on_sphere(north[0].values, east[0].values)
    return columns, np.column_stack([column.values for column in columns])
