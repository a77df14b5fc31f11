"""Writes the files beside it, each by the program that it is named after.

Run `python make.py NAME` in an environment that has that program. Every fit is of a normal mean.
"""

import shutil
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
Y = np.array([1.1, 0.2, 1.9, -0.4, 0.8, 1.5, 2.3, 0.6])
STAN = """
data { vector[8] y; }
parameters { real mu; }
transformed parameters { real lprior = normal_lpdf(mu | 0, 10); }
model { target += lprior; y ~ normal(mu, 1); }
generated quantities { vector[8] log_lik; for (i in 1:8) log_lik[i] = normal_lpdf(y[i] | mu, 1); }
"""


def arviz_0():
    import arviz as az

    rng = np.random.default_rng(0)
    mu = rng.normal(Y.sum() / 8.01, 8.01**-0.5, (2, 300))
    fit = az.from_dict(
        posterior={"mu": mu},
        log_likelihood={"y": -((Y - mu[..., None]) ** 2 + np.log(2 * np.pi)) / 2},
        posterior_predictive={"y": rng.normal(mu[..., None], 1, (2, 300, 8)).round(3)},
        sample_stats={"diverging": np.zeros((2, 300), bool)},
        observed_data={"y": Y},
        coords={"site": [*"abcdefg", "é h"]},
        dims={"y": ["site"]},
    )
    fit.to_netcdf(str(HERE / "arviz-0.23.nc"))
    fit.to_json(str(HERE / "arviz-0.23.json"))
    fit.to_zarr("store")
    shutil.make_archive(str(HERE / "arviz-0.23.zarr"), "zip", "store")


def cmdstan():
    import cmdstanpy

    Path("mean.stan").write_text(STAN)
    model = cmdstanpy.CmdStanModel(stan_file="mean.stan")
    for name, warm in (("cmdstan", False), ("cmdstan-warmup", True)):
        settings = {"iter_warmup": 150, "iter_sampling": 300, "save_warmup": warm, "sig_figs": 6}
        model.sample({"y": Y}, chains=2, seed=1, output_dir=name, **settings)
        (HERE / name).mkdir()
        for chain, file in enumerate(sorted(Path(name).glob("*.csv")), 1):
            lines = Path(file).read_text().splitlines(keepends=True)
            # Only the folders in its comments are dropped.
            kept = [
                f"{a}= {Path(b).name}" if "/" in b else a + mark + b
                for a, mark, b in (line.partition("= ") for line in lines)
            ]
            (HERE / name / f"mean_{chain}.csv").write_text("".join(kept))


def numpyro():
    import arviz as az
    import jax
    from numpyro import distributions, infer, sample

    def model():
        sample("y", distributions.Normal(sample("mu", distributions.Normal(0, 10)), 1), obs=Y)

    run = infer.MCMC(infer.NUTS(model), num_warmup=300, num_samples=300, num_chains=2)
    run.run(jax.random.key(0), extra_fields=("potential_energy", "energy", "num_steps"))
    az.from_numpyro(run, log_likelihood=True).to_netcdf(HERE / "numpyro.nc")


def emcee():
    import arviz as az
    from emcee import EnsembleSampler

    def density(mu):
        terms = -((Y - mu) ** 2 + np.log(2 * np.pi)) / 2
        return terms.sum() - mu[0] ** 2 / 200, terms

    run = EnsembleSampler(4, 1, density)
    run.run_mcmc(np.random.default_rng(0).normal(1, 0.3, (4, 1)), 150, thin_by=30)
    az.from_emcee(run, ["mu"], blob_names=["y"], blob_groups=["log_likelihood"]).to_netcdf(
        HERE / "emcee.nc"
    )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
