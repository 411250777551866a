"""The record of `run.json`: the options, data and progress of an evaluation."""

import platform
from dataclasses import field
from functools import cache
from importlib import metadata
from typing import Literal

from neurosite.cohort.cohort import Exclusion
from neurosite.execution.resources import Resources
from neurosite.models.description import ModelDescription
from neurosite.quality.summary import CohortSummary
from neurosite.results.report_text import ReportTextOverrides
from neurosite.results.validation import Validation
from neurosite.support.records import Record
from neurosite.support.version import __version__

RUN_FORMAT = 3
LIBRARIES = ("numpy", "scipy", "scikit-learn", "pandas", "torch")


class PermutationPlan(Record):
    count: int
    tasks: dict[str, list[str]]


class ModelRun(Record):
    """One model of a run. `tasks` has the key of each fold's file, by "repeat/fold".

    `unseen_tasks` are those that hold sites out, and `half_tasks` those of two disjoint halves.
    """

    model: str
    description: ModelDescription
    settings: dict[str, object]
    identity: str
    tasks: dict[str, str]
    permutations: PermutationPlan
    unseen_tasks: dict[str, str] = field(default_factory=dict)
    half_tasks: dict[str, str] = field(default_factory=dict)
    seconds: float = 0
    notes: tuple[str, ...] = ()


class Run(ReportTextOverrides):
    """An evaluation's design, cohort and provenance.

    Attributes
    ----------
    folds : int
        The number of folds in the first repeat.
    splits : dict
        A fingerprint of each repeat's folds.
    untested : list of str
        The subjects who are in no test fold.
    threshold : float or None
        The decision threshold on the probability; None for the training prevalence.
    failures : dict
        The message of each task that failed.
    validation : Validation or None
        For a saved model on another cohort, where `cv` is "external".
    checksums : dict
        The checksum of each of the result's files, including this one.
    code_fingerprint : str or None
        A hash of the source code of neurosite.
    analysis_record : str or None
        The text of `analysis.toml`.
    """

    neurosite_format: int
    status: Literal["running", "incomplete", "complete"]
    version: str
    versions: dict[str, str]
    data_fingerprint: str
    cv: str
    folds: int
    folds_given: bool
    seed: int
    adapt: str | None
    prevalence: float | None
    splits: dict[str, str]
    models: dict[str, ModelRun]
    cohort: CohortSummary
    exclusions: tuple[Exclusion, ...]
    untested: list[str]
    threshold: float | None = None
    failures: dict[str, str] = field(default_factory=dict)
    incomplete_models: tuple[str, ...] = ()
    repeats: int = 1
    seconds: dict[str, float] = field(default_factory=dict)
    resources: Resources | None = None
    validation: Validation | None = None
    checksums: dict[str, str] = field(default_factory=dict)
    code_fingerprint: str | None = None
    analysis_record: str | None = None


@cache
def get_library_versions() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in LIBRARIES}
    return {"neurosite": __version__, "python": platform.python_version(), **versions}
