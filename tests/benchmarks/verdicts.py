"""How often the verdict is wrong, beside ArviZ's default diagnostics on the same fits."""

import argparse
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import arviz as az
import faults
import faults_battery
import faults_continuous
import faults_dependence
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from families import FAMILIES

import bayescheck as bc

SIZES = (40, 400)
FAULTS = faults.FAULTS | faults_battery.FAULTS | faults_dependence.FAULTS | faults_continuous.FAULTS


def arviz_objects(fit):
    if "log_likelihood" not in fit.children:
        return np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        pit = az.loo_pit(fit)["y"].to_numpy()
        return bool(
            az.diagnose(fit, show_diagnostics=False)
            or az.loo(fit).warning
            or array_stats.uniformity_test(pit, method="pot_c")[0] < 0.05
            or (az.psense_summary(fit)["diagnosis"] != "✓").any()
        )


def unrelated(n, rng, located=False):
    """Five columns that have nothing to do with the outcome; if `located`, a date and a place."""
    table = {
        "income": rng.lognormal(size=n),
        "clinic": np.char.add("clinic ", rng.integers(8, size=n).astype(str)),
    }
    if located:
        dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1500, size=n), "D")
        return pd.DataFrame(
            table | {"date": dates, "lat": rng.uniform(40, 45, n), "lon": rng.uniform(0, 8, n)}
        )
    others = {"height": rng.normal(170, 9, n), "age": rng.integers(18, 80, n)}
    return pd.DataFrame(table | others | {"sex": rng.choice(["f", "m"], n)})


def judged(fit, model, table, with_arviz):
    """The code of the leading finding, if the verdict is not a pass; and ArviZ's verdict."""
    report = bc.audit(fit, model, "quick", data=table)
    code = "" if report.verdict == "pass" else report.leading[0][0].code
    return code, arviz_objects(fit) if with_arviz else np.nan


def correct(name, options, seed):
    rng = np.random.default_rng([seed, 1, options.stream])
    fit, model = FAMILIES[name].correct(SIZES[seed % 2], rng)
    table = unrelated(fit.observed_data["y"].size, rng, located=seed % 4 > 1)
    return judged(fit, model, table, options.arviz)


def faulty(name, size, options, seed):
    rng = np.random.default_rng([seed, 2, options.stream])
    fit, model, own = FAULTS[name].case(size, rng)
    table = unrelated(len(own), rng).join(own)
    return judged(fit, model, table, options.arviz)


def row(*cells):
    texts = (f"{c:.1%}" if isinstance(c, float) else str(c) for c in cells)
    print("|", " | ".join(texts), "|", flush=True)


def share(values):
    return pd.Series(values, dtype=float).mean()


def false_alarms(pool, fits, names, options):
    row("correct model", "bayescheck", *(f"{n} rows" for n in SIZES), "ArviZ", "leading codes")
    for name in names:
        codes, theirs = zip(*pool.map(partial(correct, name, options), range(fits)), strict=True)
        alarms = np.array(codes) != ""
        causes = Counter(filter(None, codes)).most_common(4)
        row(name, alarms.mean(), alarms[::2].mean(), alarms[1::2].mean(), share(theirs), causes)


def sized(name):
    return FAULTS[name].size()


def catches(pool, fits, names, options):
    row("fault", "size", "caught", "named, of those", "ArviZ", "leading codes")
    for name, size in zip(names, list(pool.map(sized, names)), strict=True):
        runs = pool.map(partial(faulty, name, size, options), range(fits))
        codes, theirs = zip(*runs, strict=True)
        caught = Counter(filter(None, codes))
        named = caught[f"predictive.{FAULTS[name].code}"] / max(1, caught.total())
        row(name, f"{size:.2f}", caught.total() / fits, named, share(theirs), caught.most_common(3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="families and faults; all by default")
    parser.add_argument("--correct", type=int, default=200, help="fits of each correct family")
    parser.add_argument("--faulty", type=int, default=100, help="fits of each fault")
    parser.add_argument("--stream", type=int, default=0, help="another number gives other seeds")
    parser.add_argument("--arviz", action="store_true", help="run ArviZ too, which is slow")
    options = parser.parse_args()
    families, planted = (
        [name for name in known if name in (options.names or known)] for known in (FAMILIES, FAULTS)
    )
    with ProcessPoolExecutor() as pool:
        false_alarms(pool, options.correct, families, options)
        catches(pool, options.faulty, planted, options)


if __name__ == "__main__":
    main()
