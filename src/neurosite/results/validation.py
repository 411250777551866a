"""The records that `run.json` adds for an external validation."""

from typing import Literal

from neurosite.results.model_card import ModelCard
from neurosite.support.records import Real, Record

EXTERNAL_VALIDATION = "external"  # the value of `Run.cv`
ADAPTED_SUFFIX = " (adapted)"
OverlapCheck = Literal["none", "scans", "people"]


class SiteShift(Record):
    """The distribution shift of one site relative to the training cohort.

    Attributes
    ----------
    called : float
        The fraction predicted as other than the first class, or the mean predicted value.
    scores : float
        The mean score minus its expected value, in training standard deviations.
    connectomes : float
        The squared distance of the mean connectome, relative to the outlier threshold.
    """

    people: int
    called: Real
    scores: Real
    connectomes: Real
    scores_shifted: bool

    @property
    def is_shifted(self) -> bool:
        return self.scores_shifted or self.connectomes > 1


class Validation(Record):
    """The model's card, and how the new cohort differs from the training cohort.

    Attributes
    ----------
    overlap_check : {"none", "scans", "people"}
        Which overlap with training was detectable: none, identical scans, or also participants.
    seen_in_training : int
        The number of participants excluded for such overlap.
    training_ids : dict
        The ID that each of them has in the training data, if that was given.
    profile : dict
        The new cohort's mean of each phenotype, and of its volumes.
    cautions : dict
        Warning messages, by title.
    """

    card: ModelCard
    overlap_check: OverlapCheck
    seen_in_training: int
    training_ids: dict[str, str]
    profile: dict[str, Real]
    shifts: dict[str, SiteShift]
    unusual_scans: list[str]
    cautions: dict[str, str]
