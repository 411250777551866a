"""Simulated unbalanced cohorts with a known effect, for `honesty.py`.

The generator is independent of `neurosite.simulate`, so that no method is tuned to one generator.
That one uses a factor model; this one mixes white noise by a subject-specific matrix.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import neurosite as ns

DRIVERS = ("label", "age", "sex", "mean_fd", "medication", "batch")
COHORTS_PER_POPULATION = 40


@dataclass(frozen=True)
class CohortDesign:
    """A simulation design. `prevalences` is by site; `effect` is the label's effect on the scans.

    A `driver` differs between the classes by `driver_difference` standard deviations, and shifts
    the scans by `driver_effect` per standard deviation. The driver "batch" is the label at the
    first site only. Each family shares a label and the fraction `kinship` of the between-subject
    variance.
    """

    subject_count: int = 200
    prevalences: tuple[float, ...] = (0.5, 0.5, 0.5, 0.5)
    effect: float = 0.0
    driver: str | None = None
    driver_difference: float = 1.2
    driver_effect: float = 0.5
    family_size: int = 1
    kinship: float = 0.0
    has_family_column: bool = False
    is_matched: bool = False
    region_count: int = 16
    volume_count: int = 60
    subject_std: float = 0.3

    @property
    def has_effect(self):
        return bool(self.effect)

    def simulate_cohort(self, seed, scan_seed=0):
        """Return a cohort. Consecutive seeds share a population; `scan_seed` redraws the scans."""
        table = self._simulate_table(np.random.default_rng([1, seed]))
        series = self._simulate_series(
            table, seed // COHORTS_PER_POPULATION, np.random.default_rng([2, seed, scan_seed])
        )
        table = table.drop(columns=["batch"] + ["family_id"] * (not self.has_family_column))
        return ns.cohort_from_arrays(
            list(series),
            table.assign(sex=np.where(table["sex"], "M", "F")),
            label_column="label",
            confound=["medication"] if self.driver == "medication" else (),
            orientation="time-by-region",
        )

    def simulate_population(self, population_index):
        """Return 2,000 new, unrelated subjects whose classes differ by `effect` alone."""
        prevalences = (0.5,) * len(self.prevalences)
        design = replace(
            self,
            subject_count=2000,
            prevalences=prevalences,
            driver_difference=0.0,
            family_size=1,
            is_matched=False,
        )
        return design.simulate_cohort(population_index * COHORTS_PER_POPULATION, scan_seed=99)

    def _simulate_table(self, rng):
        family_count = self.subject_count // self.family_size
        site = rng.permutation(family_count) % len(self.prevalences)
        label = np.zeros(family_count, dtype=int)
        for index, prevalence in enumerate(self.prevalences):
            members = rng.permutation(np.flatnonzero(site == index))
            label[members[: int(prevalence * len(members) + rng.random())]] = 1
        family = np.repeat(np.arange(family_count), self.family_size)
        site, label = site[family], label[family]
        latent = {name: rng.normal(size=len(family)) for name in DRIVERS[1:5]}
        if self.driver in latent:
            latent[self.driver] += self.driver_difference * (label - 0.5)
        if self.is_matched:  # the nth patient and the nth control of a site have one age and sex
            pair_index = (
                pd.Series(label).groupby([site, label]).cumcount() * len(self.prevalences) + site
            )
            latent |= {
                name: rng.normal(size=pair_index.max() + 1)[pair_index] for name in ("age", "sex")
            }
        return pd.DataFrame(
            {
                "subject": [f"p{index:04d}" for index in range(len(family))],
                "family_id": [f"f{index}" for index in family],
                "site": [f"site{index:02d}" for index in site],
                "label": label,
                "age": 25 + 2 * (site % 3) + 4 * latent["age"],
                "sex": latent["sex"] > 0,
                "mean_fd": 0.12 * np.exp(0.45 * latent["mean_fd"]),
                "medication": np.where(latent["medication"] > 0, "treated", "none taken"),
                "batch": label * (site == 0),
            }
        )

    def _simulate_series(self, table, population_index, rng):
        population_rng, shape = (
            np.random.default_rng([0, population_index]),
            (self.region_count, self.region_count),
        )
        scale = self.region_count**-0.5
        base = np.eye(self.region_count) + 0.6 * scale * population_rng.normal(size=shape)
        patterns = dict(
            zip(DRIVERS, population_rng.normal(size=(6, *shape)) * scale**2, strict=True)
        )
        site_effects = 0.3 * scale * population_rng.normal(size=(len(self.prevalences), *shape))
        site, family = (table[name].factorize(sort=True)[0] for name in ("site", "family_id"))
        shared, individual = self.subject_std * scale * rng.normal(size=(2, len(table), *shape))
        mixing = base + site_effects[site] + self.kinship**0.5 * shared[family]
        mixing += (1 - self.kinship) ** 0.5 * individual
        mixing += self.effect * np.multiply.outer(table["label"].to_numpy(), patterns["label"])
        if self.driver:
            driver_moments = {"age": (27, 4), "mean_fd": (0.12, 0.06), "batch": (0, 1)}
            mean, std = driver_moments.get(self.driver, (0.5, 0.5))
            values = table[self.driver].replace({"treated": 1, "none taken": 0}).to_numpy(float)
            amounts = self.driver_effect * (values - mean) / std
            mixing += np.multiply.outer(amounts, patterns[self.driver])
        return rng.normal(size=(len(table), self.volume_count, self.region_count)) @ mixing
