"""Confounded cohorts, and cohorts with unequal acquisition, for `honesty.py`."""

from dataclasses import dataclass, replace

import numpy as np
from cohorts import COHORTS_PER_POPULATION, CohortDesign

import neurosite as ns

# Functions of standardised age, sex as -1 or 1, standardised log motion, and the site's index.
CAUSES = {
    "age": lambda age, sex, motion, site: age,
    "age-u": lambda age, sex, motion, site: age**2,
    "age-step": lambda age, sex, motion, site: age > 0.4,
    "motion-u": lambda age, sex, motion, site: motion**2,
    "age-by-sex": lambda age, sex, motion, site: age * (sex > 0),
    "age-by-site": lambda age, sex, motion, site: age * np.array([1, -1, 0.5, 0])[site % 4],
    "sex-by-site": lambda age, sex, motion, site: sex * (-1) ** site,
}
EFFECT_REGIONS, SCANNER_REGIONS = [0, 4, 8, 12], [3, 7, 11, 15]


def build_cohort(series, table, **options):
    table = table.drop(columns=["batch", "family_id", "medication"])
    table = table.assign(sex=np.where(table["sex"], "M", "F"))
    return ns.cohort_from_arrays(list(series), table, orientation="time-by-region", **options)


@dataclass(frozen=True)
class ConfoundedDesign(CohortDesign):
    """The scans and the outcome are independent given `cause`, a key of `CAUSES`.

    `class_count` is 0 if continuous. Age is recorded with `reliability`, and is missing for
    `missing_fraction` of the participants: at random, or with `is_missing_when_old` more often at
    higher ages.
    """

    cause: str = "age"
    class_count: int = 2
    reliability: float = 1.0
    missing_fraction: float = 0.0
    is_missing_when_old: bool = False

    def simulate_cohort(self, seed, scan_seed=0):
        rng = np.random.default_rng([3, seed, scan_seed])
        table, count = self._simulate_table(rng), self.subject_count
        age = rng.uniform(-1, 1, count) * 3**0.5
        motion, site = np.log(table["mean_fd"] / 0.12) / 0.45, table["site"].factorize(sort=True)[0]
        latent = np.asarray(CAUSES[self.cause](age, 2 * table["sex"] - 1, motion, site), float)
        latent = (latent - latent.mean()) / latent.std()
        label, options = 2 * latent + rng.logistic(size=count), {"target": "label"}
        if self.class_count:
            codes = np.arange(self.class_count)
            label = np.searchsorted(np.quantile(label, codes[1:] / self.class_count), label)
            options = {"label_column": "label"}
            options |= {"classes": codes.tolist()} if self.class_count > 2 else {}
        recorded = age + rng.normal(size=count) * (1 / self.reliability - 1) ** 0.5
        order = np.argsort(-(rng.normal(size=count) + self.is_missing_when_old * age))
        recorded[order[: round(self.missing_fraction * count)]] = np.nan
        table = table.assign(label=label, batch=latent, age=45 + 6 * recorded)
        series = replace(self, driver="batch")._simulate_series(
            table, seed // COHORTS_PER_POPULATION, rng
        )
        return build_cohort(series, table, **options)


@dataclass(frozen=True)
class AlteredDesign(CohortDesign):
    """`alter(series, label, site, rng)` returns the scans, changed by class or by site."""

    alter: object = None
    is_real_effect: bool = False

    @property
    def has_effect(self):
        return self.is_real_effect

    def simulate_cohort(self, seed, scan_seed=0):
        rng = np.random.default_rng([4, seed, scan_seed])
        table = self._simulate_table(rng)
        series = self._simulate_series(table, seed // COHORTS_PER_POPULATION, rng)
        label, site = table["label"].to_numpy(), table["site"].factorize(sort=True)[0]
        return build_cohort(self.alter(series, label, site, rng), table, label_column="label")


def add_global_signal(series, rng):
    return series + rng.normal(size=(*series.shape[:2], 1))


def flatten_regions(series, label, site, rng):
    """Each of four regions is flat in 30% of patients and 5% of controls."""
    series = add_global_signal(series, rng)
    is_present = rng.random((len(label), 1, 4)) > np.where(label, 0.3, 0.05)[:, None, None]
    series[:, :, :4] *= is_present
    return series


def shorten_scans(series, label, site, rng):
    """Patients keep 25% to 75% of the volumes, and controls 50% to 100%."""
    fractions = rng.uniform(0.5, 1, len(label)) - 0.25 * label
    return [scan[: round(f * len(scan))] for scan, f in zip(series, fractions, strict=True)]


def reduce_global_signal(series, label, site, rng):
    """Patients lose 25% of the mean over regions."""
    series = add_global_signal(series, rng)
    return series - 0.25 * label[:, None, None] * series.mean(axis=2, keepdims=True)


def increase_variance(series, label, site, rng):
    """Each patient's regions are mixed once more, by a random matrix whose mean is the identity."""
    count, _, region_count = series.shape
    mixing = 0.3 * rng.normal(size=(count, region_count, region_count)) / region_count**0.5
    return series + label[:, None, None] * (series @ mixing)


def add_regional_signals(series, label, site, rng):
    """The label couples `EFFECT_REGIONS`, and the site `SCANNER_REGIONS`."""
    signals = rng.normal(size=(2, *series.shape[:2], 1))
    series[:, :, EFFECT_REGIONS] += 0.55 * label[:, None, None] * signals[0]
    series[:, :, SCANNER_REGIONS] += site[:, None, None] * signals[1]
    return series
