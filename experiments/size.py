"""How often each test rejects the hard true nulls of `experiments.nulls`, in float32."""

import jax
import numpy as np

import jkm
from experiments.nulls import canonical, conditional, exchangeable
from experiments.report import panels, print_table, save

# The tests were developed on lower seeds.
FIRST_SEED = 10_000
LEVEL, FAR_LEVEL = 0.05, 0.001
# A sample is split in this ratio for `mmd_test`.
SHARE = 1 / 3


def mmd_test(x, _, kernel):
    return jkm.mmd_test(x[: int(SHARE * len(x))], x[int(SHARE * len(x)) :], kernel=kernel)


def draws(model, count):
    return (model(np.random.default_rng(FIRST_SEED + i)) for i in range(count))


def unconditional(test, models, count):
    """Return the p-values of each model, with a row for each scale of the bandwidth."""

    def pvalue(x, y, scale):
        return test(x, y, kernel=jkm.Gaussian(scale=scale)).pvalue.ravel()[0]

    batch = jax.jit(jax.vmap(pvalue, (0, 0, None)))
    for name, rows in models.items():
        x, y = np.stack([*draws(lambda rng, rows=rows: (rows(rng), rows(rng)), count)], axis=1)
        yield name, np.array([batch(x, y, scale) for scale in exchangeable.SCALES])


def later_pairs(models, count):
    """Return the p-values of the first pair that each model lacks."""
    for name, model in models.items():
        yield (
            name,
            np.array([jkm.kcca_test(x, y, k + 1).pvalue[k] for x, y, k in draws(model, count)]),
        )


def given_z(models, count):
    for name, model in models.items():
        yield name, np.array([jkm.kci_test(*data).pvalue for data in draws(model, count)])
        jax.clear_caches()


def percent(pvalues, level=LEVEL):
    assert np.isfinite(pvalues).all()
    return 100 * np.mean(pvalues <= level, axis=-1)


@jax.enable_x64(False)
def main(small=False):
    count, rates = 10 if small else 400, {}
    for half in ("SEEN",) if small else ("SEEN", "UNSEEN"):
        rows, pairs, triples = (
            dict(list(getattr(battery, half).items())[: 1 if small else None])
            for battery in (exchangeable, canonical, conditional)
        )
        for test in jkm.hsic_test, mmd_test, jkm.kcca_test:
            table = {
                name: dict(zip(exchangeable.SCALES, percent(p), strict=True))
                | {"all, at 0.1%": percent(p.ravel(), FAR_LEVEL)}
                for name, p in unconditional(test, rows, 5 * count)
            }
            print_table(f"{test.__name__}, {half}", table)
            found = [row[scale] for row in table.values() for scale in exchangeable.SCALES]
            rates.setdefault(test.__name__, []).extend(found)
        for title, run in (
            ("later pairs", later_pairs(pairs, count)),
            ("kci_test", given_z(triples, count)),
        ):
            table = {name: {"at 5%": percent(p), "at 1%": percent(p, 0.01)} for name, p in run}
            print_table(f"{title}, {half}", table)
            rates.setdefault(title, []).extend(row["at 5%"] for row in table.values())

    figure, (axis,) = panels(1)
    for name, found in rates.items():
        axis.plot(found, [name] * len(found), "|", markersize=14)
    axis.axvline(100 * LEVEL, color="gray", linewidth=0.8)
    axis.set(xlabel="true nulls rejected at 5%, in percent")
    save(figure, "size")
    return rates
