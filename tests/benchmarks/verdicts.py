"""How often the verdict is wrong, beside ArviZ's default diagnostics on the same fits."""

import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import arviz as az
import numpy as np
from arviz_stats.base import array_stats
from families import FAMILIES
from faults import FAULTS

import bayescheck as bc

SIZES = (40, 400)


def arviz_objects(fit):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pit = az.loo_pit(fit)["y"].to_numpy()
        return bool(
            az.diagnose(fit, show_diagnostics=False)
            or az.loo(fit).warning
            or array_stats.uniformity_test(pit, method="pot_c")[0] < 0.05
            or (az.psense_summary(fit)["diagnosis"] != "✓").any()
        )


def judged(fit, model):
    """The code of the leading finding, if the verdict is not a pass; and ArviZ's verdict."""
    report = bc.audit(fit, model, "quick")
    return "" if report.verdict == "pass" else report.leading[0][0].code, arviz_objects(fit)


def correct(name, seed):
    return judged(*FAMILIES[name].correct(SIZES[seed % 2], np.random.default_rng([seed, 1])))


def faulty(name, size, seed):
    fault, rng = FAULTS[name], np.random.default_rng([seed, 2])
    return judged(*FAMILIES[fault.family].fitted(*fault.data(size, rng), rng))


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.1%}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def false_alarms(pool, fits, names):
    row("correct model", "bayescheck", *(f"{n} rows" for n in SIZES), "ArviZ", "leading codes")
    for name in names:
        codes, theirs = zip(*pool.map(partial(correct, name), range(fits)), strict=True)
        alarms = np.array(codes) != ""
        causes = Counter(filter(None, codes)).most_common(3)
        row(name, alarms.mean(), alarms[::2].mean(), alarms[1::2].mean(), np.mean(theirs), causes)


def sized(name):
    return FAULTS[name].size()


def catches(pool, fits, names):
    row("fault", "size", "caught", "named, of those", "ArviZ", "leading codes")
    for name, size in zip(names, list(pool.map(sized, names)), strict=True):
        codes, theirs = zip(*pool.map(partial(faulty, name, size), range(fits)), strict=True)
        caught = Counter(filter(None, codes))
        named = caught[f"predictive.{FAULTS[name].code}"] / max(1, caught.total())
        row(
            name,
            f"{size:.2f}",
            caught.total() / fits,
            named,
            np.mean(theirs),
            caught.most_common(3),
        )


def main(chosen):
    with ProcessPoolExecutor() as pool:
        false_alarms(pool, 300, [name for name in FAMILIES if name in (chosen or FAMILIES)])
        catches(pool, 100, [name for name in FAULTS if name in (chosen or FAULTS)])


if __name__ == "__main__":
    main(sys.argv[1:])
