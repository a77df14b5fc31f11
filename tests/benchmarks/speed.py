"""Times each race in fresh processes, beside its peer, and checks that the answers agree."""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np


def fresh(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def resident(field):
    """In MiB. Linux only."""
    lines = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(lines[field].split()[0]) / 1024


def measured(work):
    """The answer, the seconds, and the peak memory beyond what the process held before."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, start = resident("VmRSS"), time.perf_counter()
    answer = np.array(work(), dtype=float)
    return answer, time.perf_counter() - start, resident("VmHWM") - before


def run_side(name, size, side):
    from races import RACES

    import bayescheck as bc

    warnings.simplefilter("ignore")
    for public in bc.__all__:  # Imports are left out of the time, on both sides.
        getattr(bc, public)
    sides = RACES[name].prepare(size)
    if side is None:
        return None
    answer, first, memory = measured(sides[side])
    return answer, first, measured(sides[side])[1] if first < 8 else np.nan, memory


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_race(name, race, size):
    if name in ("kfold", "repaired_loo"):
        fresh(run_side, name, size, None)
    (mine, first, again, memory), (other, *times, theirs) = (
        fresh(run_side, name, size, side) for side in (0, 1)
    )
    gap, (peer, peer_again) = np.abs(mine - other).max(), race.scale * np.array(times)
    row(
        name,
        f"{size:,}",
        f"{first:.3g}",
        f"{peer:.3g}",
        f"{peer / first:.1f}x",
        f"{peer_again / again:.1f}x".replace("nanx", ""),
        f"{memory:,.0f} / {theirs:,.0f}",
        f"{gap:.1g}" + " DISAGREE" * (not gap <= race.tolerance),
    )
    return gap <= race.tolerance


def main():
    from races import RACES

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=", ".join(RACES))
    parser.add_argument("--usual", action="store_true", help="leave out the largest size")
    options = parser.parse_args()
    row("race", "size", "seconds", "peer's", "first call", "second call", "MiB / peer's", "gap")
    with tempfile.TemporaryDirectory() as os.environ["BENCHMARK_SCRATCH"]:
        agreed = [
            run_race(name, RACES[name], size)
            for name in options.races or RACES
            for size in RACES[name].sizes[: 2 if options.usual else 3]
        ]
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "bayescheck", "--help"], capture_output=True, check=True)
    print(f"bayescheck --help: {time.perf_counter() - start:.2f} s")
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
