"""Three model families, each built as an ordinary PyMC model."""

from bayescheck.models.cauchy_logistic import logistic
from bayescheck.models.counts import on_off
from bayescheck.models.hierarchy import pooling

__all__ = ["logistic", "on_off", "pooling"]
