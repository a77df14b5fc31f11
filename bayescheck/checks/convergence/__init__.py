"""Whether the draws represent the posterior."""
