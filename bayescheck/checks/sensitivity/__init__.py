"""How the posterior depends on the priors and the likelihood."""
