"""Finds chains that repeat each other. Arrays are (parameter, chain, draw)."""

import numpy as np
from scipy import fft

# A judgement: copies step the same way 9 times in 10, even under noise of a fifth of their spread.
AGREEMENT = 0.8
# Independent chains pass this z-score at one lag in 50 million.
BEYOND_CHANCE = 5.5
# A judgement: at a longer lag, under a quarter of each chain would be repeated.
LONGEST_LAG = 0.75
# A judgement of speed: each chain is compared with this many of the next.
NEIGHBOURS = 32
# The median size of a standard normal.
MEDIAN_SIZE = 0.6745


def copied_chains(draws: np.ndarray) -> list[tuple[int, int]]:
    """The pairs that rise and fall together at some lag, or hold the same values in any order."""
    _, chains, n = draws.shape
    steps, length = np.sign(np.diff(draws)), fft.next_fast_len(2 * n, real=True)
    spectra, ordered = fft.rfft([steps, np.abs(steps)], length), np.sort(draws)
    is_varied = (np.count_nonzero(np.diff(ordered), axis=2) > n / 2).any(axis=0)
    lags = np.arange(-int(LONGEST_LAG * n), int(LONGEST_LAG * n) + 1)
    pairs = []
    for first in range(chains - 1):
        others = slice(first + 1, first + 1 + NEIGHBOURS)
        cross = np.einsum("kpf,kpcf->kcf", spectra[:, :, first].conj(), spectra[:, :, others])
        same = (ordered[:, others] == ordered[:, [first]]).all(axis=(0, 2)) & is_varied[first]
        found = _move_together(*fft.irfft(cross, length)[..., lags]) | same
        pairs += [(first, first + 1 + int(at)) for at in np.flatnonzero(found)]
    return pairs


def _move_together(net: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """From each pair's agreements less disagreements, and its joint moves, at each lag."""
    moves = np.maximum(moves, 1)
    z = net / np.sqrt(moves)
    # The other lags show how far autocorrelation and related parameters widen the null.
    scale = np.maximum(np.median(np.abs(z), axis=1, keepdims=True) / MEDIAN_SIZE, 1)
    return ((net > AGREEMENT * moves) & (z > BEYOND_CHANCE * scale)).any(axis=1)
