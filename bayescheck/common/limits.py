"""Sizes past which work is refused at once. Each lies well above real use."""

from bayescheck.common.errors import InputError

LIMITS = {
    "draws": 10**7,
    "parameters": 5 * 10**6,
    "observations": 2 * 10**7,
    "log-likelihood values": 2 * 10**11,
    "bytes to hold in memory": 2**35,
    "bytes of text": 2**31,
    "variables": 5000,
    "operations": 200_000,
}


def check_limit(kind: str, size: int, owner: object, remedy: str) -> None:
    if size > LIMITS[kind]:
        raise InputError(f"{owner} has {size:,} {kind}; the limit is {LIMITS[kind]:,}. {remedy}")
