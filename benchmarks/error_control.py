"""The rate of findings of `contrast` in simulated cohorts with no effect, and with a planted one:

python benchmarks/error_control.py [COHORT_COUNT] [SCENARIO_SUBSTRING ...]
"""

import logging
import sys
from functools import partial

import numpy as np
import pandas as pd

import neurosite as ns
from neurosite.cohort.cohort import View
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.graph import ConnectomeGraph
from neurosite.stats.edgewise.design import build_design
from neurosite.stats.edgewise.tables import compute_contrast_tables
from neurosite.targets import BinaryTarget, ContinuousTarget

REGION_COUNT, PLANTED_COUNT, REPLICATE_COUNT = 24, 7, 199
PREVALENCES, SITE_STDS = np.array([0.5, 0.15, 0.8, 0.3]), np.array([2.5, 0.6, 0.8, 1.0])
REGIONS = tuple(map(str, range(REGION_COUNT)))
NETWORKS = tuple("ABCD"[region * 4 // REGION_COUNT] for region in range(REGION_COUNT))
GRAPH = ConnectomeGraph([View("simulated", "matrix", REGIONS, (), networks=NETWORKS)])
LEVELS = ("edges", "regions", "networks", "components")


def run_edge_tests(values, sample, covariates, seed):
    return compute_contrast_tables(
        values.astype(np.float32), GRAPH, build_design(sample, covariates, []),
        edge_threshold=3.1, replicate_count=REPLICATE_COUNT, seed=seed, jobs=1,
    )  # fmt: skip


def simulate_families(seed, family_count=100, effect=0.0, is_continuous=False, has_ids=True):
    """Sites differ in prevalence, mean and variance. Siblings share most of their connectome and
    of their liability, and patients move more, which changes every edge."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 3], family_count, p=[0.5, 0.4, 0.1])
    family = np.repeat(np.arange(family_count), sizes)
    site, edge_count = family % 4, GRAPH.endpoints.shape[1]

    def draw_heritable(*shape):
        shared = rng.normal(size=(family_count, *shape))[family]
        return 0.8 * shared + 0.6 * rng.normal(size=shared.shape)

    liability = draw_heritable()
    is_patient = pd.Series(liability).groupby(site).rank(pct=True).to_numpy() <= PREVALENCES[site]
    y = liability + 3 * PREVALENCES[site] if is_continuous else is_patient.astype(int)
    covariates = np.column_stack([rng.normal(0.7 * y), draw_heritable() + site])
    values = draw_heritable(edge_count) + 0.4 * draw_heritable(REGION_COUNT)[
        :, GRAPH.endpoints
    ].sum(1)
    values *= SITE_STDS[site, None] / values.std()
    is_planted = (GRAPH.endpoints < PLANTED_COUNT).all(axis=0)
    values += np.outer(effect * y * np.sqrt(np.mean(SITE_STDS**2)), is_planted)
    values += rng.normal(size=(4, edge_count))[site]
    values += covariates @ rng.normal(0.3, 0.3, (2, edge_count))
    target = ContinuousTarget() if is_continuous else BinaryTarget()
    sample = SubjectMetadata.from_arrays(target, y, site, None, family if has_ids else None)
    return run_edge_tests(values, sample, covariates, seed)


def simulate_variances(seed, counts=(30, 90), std_ratio=2.0, missing_rate=0.0, is_continuous=False):
    """The SD of the first class is `std_ratio` times that of the second, at three sites. Each of
    eight regions is missing in `missing_rate` of the first class, and a sixth as often in the
    second."""
    rng, subject_count = np.random.default_rng(seed), sum(counts)
    y = rng.normal(size=subject_count) if is_continuous else np.repeat([1, 0], counts)
    values = rng.normal(size=(subject_count, GRAPH.endpoints.shape[1]))
    values += 0.4 * rng.normal(size=(subject_count, REGION_COUNT))[:, GRAPH.endpoints].sum(axis=1)
    values *= 1 + (std_ratio - 1) * np.abs(y[:, None])
    values += rng.normal(3, 2, values.shape[1])
    rates = np.outer(np.where(y == 1, 1, 1 / 6), np.arange(REGION_COUNT) % 3 == 0) * missing_rate
    values[(rng.random(rates.shape) < rates)[:, GRAPH.endpoints].any(axis=1)] = np.nan
    target = ContinuousTarget() if is_continuous else BinaryTarget()
    sample = SubjectMetadata.from_arrays(target, y, np.arange(subject_count) % 3)
    return run_edge_tests(values, sample, rng.normal(0.3 * y, size=(3, subject_count)).T, seed)


def simulate_scans(rng, site, driver, volume_count=120):
    """Time series of four networks and a global signal, whose loadings follow site and `driver`."""
    template = np.vstack([0.8 * pd.get_dummies(list(NETWORKS)).T, np.full(REGION_COUNT, 0.5)])
    loadings = template + 0.15 * rng.normal(size=(len(site), *template.shape))
    loadings += 0.06 * rng.normal(size=(site.max() + 1, *template.shape))[site]
    loadings += driver[:, None, None] * rng.normal(size=template.shape)
    factors = rng.standard_normal((len(site), volume_count, len(template)), np.float32)
    noise = rng.standard_normal((len(site), volume_count, REGION_COUNT), np.float32)
    return list(factors @ loadings.astype(np.float32) + noise)


def run_contrast(scans, table, seed, connectome="fisher-z"):
    cohort = ns.cohort_from_arrays(scans, table, orientation="time-by-region")
    return ns.contrast(
        cohort, networks=pd.DataFrame({"network": NETWORKS}), connectome=connectome,
        permutations=REPLICATE_COUNT, seed=seed, jobs=1, cache=False,
    )  # fmt: skip


def simulate_confounding(seed, shape="linear", missing_rate=0.0, subject_count=160):
    """Scans and label are independent given one function of age, sex and site."""
    rng, site = np.random.default_rng(seed), np.arange(subject_count) % 4
    age, sex = rng.uniform(-20, 20, subject_count), rng.integers(2, size=subject_count)
    latent = {"linear": age, "U": age**2, "sex": age * sex, "site": age * (site - 1.5)}[shape]
    latent = (latent - latent.mean()) / latent.std()
    table = pd.DataFrame({"site": site, "sex": np.array(["F", "M"])[sex]})
    table["label"] = (2 * latent + rng.logistic(size=subject_count) > 0).astype(int)
    table["age"] = np.where(rng.random(subject_count) < missing_rate, np.nan, 40 + age)
    return run_contrast(simulate_scans(rng, site, 0.1 * latent), table, seed)


def simulate_short_scans(seed, connectome="fisher-z", max_volume_count=40):
    """The 30 patients have 40 to `max_volume_count` volumes, and the 90 controls 100 to 120."""
    rng, site, label = np.random.default_rng(seed), np.arange(120) % 3, np.repeat([1, 0], (30, 90))
    lengths = rng.integers(np.where(label, 40, 100), np.where(label, max_volume_count, 120) + 1)
    scans = simulate_scans(rng, site, np.zeros(120))
    scans = [scan[:length] for scan, length in zip(scans, lengths, strict=True)]
    return run_contrast(scans, pd.DataFrame({"site": site, "label": label}), seed, connectome)


SCENARIOS = {
    "variances: 30 against 90, SD ratio 2": simulate_variances,
    "variances: 30 against 90, SD ratio 0.5": partial(simulate_variances, std_ratio=0.5),
    "variances: 15 against 15, SD ratio 2": partial(simulate_variances, counts=(15, 15)),
    "variances: 10 against 30, SD ratio 2": partial(simulate_variances, counts=(10, 30)),
    "variances: 150 against 450, SD ratio 2": partial(simulate_variances, counts=(150, 450)),
    "variances: continuous outcome": partial(simulate_variances, is_continuous=True),
    "variances: missing regions": partial(simulate_variances, missing_rate=0.3),
    "families: 40 subjects": partial(simulate_families, family_count=25),
    "families: 160 subjects": simulate_families,
    "families: 800 subjects": partial(simulate_families, family_count=500),
    "families: continuous outcome": partial(simulate_families, is_continuous=True),
    "families: without IDs": partial(simulate_families, has_ids=False),
    "families: planted effect, d = 0.8": partial(simulate_families, effect=0.8),
    "scans: shorter": simulate_short_scans,
    "scans: shorter, log": partial(simulate_short_scans, connectome="log", max_volume_count=120),
    "confounding: 30% of ages missing": partial(simulate_confounding, missing_rate=0.3),
    "confounding: U-shaped age, 76 subjects": partial(
        simulate_confounding, shape="U", subject_count=76
    ),
    "confounding: age by sex": partial(simulate_confounding, shape="sex"),
    "confounding: age by site": partial(simulate_confounding, shape="site"),
}


def get_rejections(tables):
    """Return, for each level, whether any corrected p-value is at most 0.05."""
    rejections = {level: (getattr(tables, level)["p_fwe"] <= 0.05).any() for level in LEVELS}
    return rejections | {"edges, FDR": (tables.edges["p_fdr"] <= 0.05).any()}


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    cohort_count = int(sys.argv[1]) if len(sys.argv) > 1 else 500
    print(f"Fraction of {cohort_count} cohorts with any finding at a corrected p of 0.05")
    for name, simulate in SCENARIOS.items():
        if any(substring in name for substring in sys.argv[2:] or [""]):
            rates = pd.DataFrame(get_rejections(simulate(seed)) for seed in range(cohort_count))
            cells = (f"{level} {rate:.1%}" for level, rate in rates.mean().items())
            print(f"{name}:", "; ".join(cells), flush=True)
