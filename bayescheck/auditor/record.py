"""What a report records about how it was made."""

import platform
from importlib.metadata import version

from bayescheck import __version__

PACKAGES = ("pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "xarray")


def versions() -> dict[str, str]:
    """The version of each piece of software that a result depends on."""
    packages = {name: version(name) for name in PACKAGES}
    return {"bayescheck": __version__, **packages, "python": platform.python_version()}
