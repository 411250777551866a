"""Apply a trained model to new scans."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from neurosite.analyses.new_cohort import new_scans, shift
from neurosite.analyses.new_cohort.connectome_checks import match_views
from neurosite.analyses.new_cohort.target_checks import check_binary_classes
from neurosite.analyses.prediction.spec import PredictionSpec
from neurosite.analyses.spec import RunContext
from neurosite.cohort.cohort import DEFAULT_SITE, Cohort
from neurosite.cohort.covariates import SITE
from neurosite.execution.adaptation import MIN_SCAN_COUNTS, compute_site_shift
from neurosite.features.store import FeatureStore
from neurosite.io import options
from neurosite.io.keywords import accept_read_options
from neurosite.quality.filters import Filters, filter_by_coverage, filter_by_table
from neurosite.quality.screening import list_unusable_reasons, measure_coverage
from neurosite.results.saved_model import SavedModel
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError
from neurosite.support.files import (
    PathLike,
    check_inputs_not_overwritten,
    encode_csv,
    write_output_file,
)
from neurosite.support.progress import logger
from neurosite.support.text_formatting import format_count, join_words
from neurosite.targets.binary import check_binary_options

SubjectNotes = list[list[str]]  # for each subject


@accept_read_options(exclude=("region_count",))
def predict(
    model: SavedModel | PathLike,
    data: new_scans.ScanSource = (),
    *,
    adapt: str | None = None,
    threshold: float | None = None,
    training_data: new_scans.ScanSource | None = None,
    abide_subset: options.AbideSubset = "all",
    labels: options.LabelPolicy = "optional",
    max_fd: float | None = None,
    min_volumes: int | None = None,
    max_missing: float | None = None,
    where: str | Sequence[str] = (),
    filters: Filters | None = None,
    skip: Sequence[PathLike] = (),
    out: PathLike | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    cache: bool = True,
    **keywords: Any,
) -> pd.DataFrame:
    """Apply a trained model to new scans.

    No prediction depends on the other scans, unless `adapt` is given.

    Parameters
    ----------
    model : TrainedModel or path
    data : Cohort, path or sequence of paths
        A scan or a directory; one for each view. No table is needed, except for the model's
        predictors. Give `features` as in training.
    adapt : {"unlabelled", "controls"}, optional
        Shift each site's scores to the training level, judged by all its scans or its controls.
    threshold : float, optional
        The decision threshold on the probability. By default, the one given to `train`, or else
        the training prevalence.
    training_data : Cohort, path or sequence of paths, optional
        The scans that the model was trained on, to find their subjects under another ID or
        pipeline. The very same scans are recognised without it. Give a path for each view, and
        then each further `cohort` of the training.
    filters : Filters, optional
        In place of `max_fd`, `min_volumes`, `max_missing` and `where`.
    out : path, optional
        Also write the table there, as CSV. It cannot be the model, a scan or the subject table.
    overwrite : bool
        Replace `out` if it exists.

    Returns
    -------
    DataFrame
        A row for each subject: `subject`, `probability`, `predicted` (1 or 0) and `note`.
        Several classes have a `probability_CLASS` each, and `predicted` is the class. A number has
        `prediction`, and the ends `low` and `high` of its 90% interval, which is calibrated on
        held-out sites for a subject whose site is new or unknown.
        A subject who cannot be scored has no probability, and the reason in `note`, which also
        marks training subjects.
    """
    read_options = options.ReadOptions.from_keywords(
        keywords, abide_subset=abide_subset, labels=labels
    )
    limits = Filters(max_fd, min_volumes, max_missing, where)
    if filters and limits != Filters():
        raise NeurositeError("Give limits as `filters` or as keywords such as `max_fd`, not both.")
    read_options = replace(read_options, **vars(filters or limits))
    spec = PredictionSpec(model, data, read_options, skip, training_data, adapt, threshold)
    return run_prediction(spec, RunContext(out, overwrite, jobs, cache))


def run_prediction(spec: PredictionSpec, context: RunContext) -> pd.DataFrame:
    """Return the predictions for `spec`, after writing them to any `context.out`."""
    adapt, threshold, out = spec.adapt, spec.threshold, context.output_path
    trained, feature_store = SavedModel.resolve(spec.model), context.resources.feature_store
    check_binary_options(trained.target, adapt=adapt, threshold=threshold)
    cohort = new_scans.read_new_scans(trained, spec.data, spec.read_options, spec.skip)
    for note in () if isinstance(spec.data, Cohort) else cohort.notes:
        logger.info("%s", note)
    training = new_scans.read_training_scans(trained, spec.training_data, feature_store)
    if out is not None:
        check_inputs_not_overwritten([out], new_scans.list_input_paths(trained, cohort, training))
    new_scans.check_covariates(trained, cohort)
    uses_labels = adapt == "controls" and (cohort.labels == 0).any()
    if uses_labels and (caution := check_binary_classes(cohort.classes, trained.card.classes)):
        logger.warning("%s", caution)
    cohort = filter_by_table(cohort, spec.build_filters())
    if len(cohort):
        cohort = measure_coverage(cohort, feature_store, trained.classifier.get_inputs().features)
        cohort = filter_by_coverage(cohort, spec.build_filters())
        cohort = match_views(trained, cohort.exclude(list_unusable_reasons(cohort)), feature_store)

    scores: Floats = np.empty((0, *trained.target.score_shape))
    notes = SubjectNotes()
    if len(cohort):
        overlap_notes = _format_overlap_notes(trained, cohort, training, feature_store)
        scores, notes = _score_subjects(
            trained, cohort, overlap_notes, adapt, threshold, feature_store
        )
    absent_ids = cohort.manifest.subjects_without_data
    unscored = [exclusion for exclusion in cohort.exclusions if exclusion.subject not in absent_ids]
    if unmatched_count := len(cohort.exclusions) - len(unscored):
        logger.info(
            "%d rows of the table have no scan here, and so no prediction.", unmatched_count
        )
    # The raw scores and the training mean are redundant for a single fitted model.
    table = pd.DataFrame(trained.columns(scores, threshold, cohort.sites))
    table = table.filter(regex="^(?!score|training_)")
    table = table.astype(dict.fromkeys(table.select_dtypes("integer"), "Int64"))
    table = table.reindex(range(len(cohort) + len(unscored)))
    table.insert(
        0, "subject", [*cohort.subjects.tolist(), *(exclusion.subject for exclusion in unscored)]
    )
    table = table.assign(
        note=[*map("; ".join, notes), *(exclusion.reason for exclusion in unscored)]
    )
    if out is not None:
        write_output_file(out, encode_csv(table), overwrite=context.overwrite)
    return table


def _format_overlap_notes(
    trained: SavedModel, cohort: Cohort, training: Cohort | None, feature_store: FeatureStore
) -> list[str]:
    reasons, matches = new_scans.find_training_overlap(trained, cohort, training, feature_store)
    if count := sum(map(bool, reasons)):
        logger.warning(
            "The model was trained on %d of these %d participants, so their predictions do not "
            "test it. The column of notes marks them.", count, len(cohort)
        )  # fmt: skip
    elif new_scans.get_overlap_check(trained, training) == "none":
        logger.info("This model cannot recognise its training participants.")
    pairs = zip(reasons, cohort.subjects.tolist(), strict=True)
    return [
        f"{reason}, as {matches[subject]}" if subject in matches else reason
        for reason, subject in pairs
    ]


def _score_subjects(
    trained: SavedModel,
    cohort: Cohort,
    overlap_notes: list[str],
    adapt: str | None,
    threshold: float | None,
    feature_store: FeatureStore,
) -> tuple[Floats, SubjectNotes]:
    scores = trained.decision_function(trained.build_feature_matrix(cohort, feature_store))
    notes = [
        [*filter(None, subject_notes)]
        for subject_notes in zip(
            overlap_notes, *_format_scan_notes(trained, cohort, feature_store), strict=True
        )
    ]
    for change in shift.list_preprocessing_changes(trained, cohort):
        logger.warning("%s", change)
    # Training subjects have inflated scores, which would bias a site's estimated shift.
    is_new, sites, site_notes = np.equal(overlap_notes, ""), cohort.sites, {}
    if adapt:
        is_reference = is_new & ((cohort.labels == 0) | (adapt != "controls"))
        for site in np.unique(sites).tolist():
            reference_scores = scores[is_reference & (sites == site)]
            scores[sites == site] += _compute_adaptation_shift(
                trained, adapt, site, reference_scores
            )
            site_notes[site] = f"adapted from {len(reference_scores)} {adapt} scans"
    else:
        new_cohort = cohort if is_new.all() else cohort.take(is_new)
        for site, site_shift in shift.compute_site_shifts(
            trained, new_cohort, scores[is_new], feature_store, threshold
        ).items():
            if site_shift.is_shifted:
                _warn_of_shift(trained, site, site_shift.called)
                site_notes[site] = "shift: this batch differs from the training data"
    for row in np.flatnonzero(np.isin(sites, list(site_notes))):
        notes[row].append(site_notes[sites[row]])
    return scores, notes


def _format_scan_notes(
    trained: SavedModel, cohort: Cohort, feature_store: FeatureStore
) -> list[list[str]]:
    """Return a list for each kind of note, with an entry for each subject."""
    card, missing = trained.card, cohort.people["missing_regions"]
    is_new_site = ~np.isin(cohort.sites, list(card.training.sites))
    note_masks = {
        "site not seen in training, so treated as the average site": is_new_site
        & (SITE in trained.classifier.get_inputs().covariates),
        "interval may cover less than 90% at a new site": card.find_new_sites(cohort.sites)
        & card.lacks_new_site_calibration,
        "connectome is unlike those seen in training": shift.find_outlier_scans(
            trained, cohort, feature_store
        ),
    }
    return [
        *new_scans.format_missing_data_notes(trained, cohort),
        [
            f"{format_count(count, 'region is', 'regions are')} flat or missing" if count else ""
            for count in missing
        ],
        *(np.where(mask, note, "").tolist() for note, mask in note_masks.items()),
    ]


def _format_site_suffix(site: str) -> str:
    return "" if site == DEFAULT_SITE else f" at {site}"


def _compute_adaptation_shift(
    trained: SavedModel, adapt: str, site: str, reference_scores: Floats
) -> float:
    score_shift = compute_site_shift(adapt, getattr(trained.card.scores, adapt), reference_scores)
    if score_shift is None:
        raise NeurositeError(
            f"`adapt={adapt!r}` needs {MIN_SCAN_COUNTS[adapt]} such scans at each site, besides "
            f"any from training, and there are {len(reference_scores)}{_format_site_suffix(site)}. "
            "Add scans, mark controls in a table given with `participants`, or "
            "leave the site out with `where`."
        )
    if adapt == "unlabelled":
        logger.warning(
            "Adapting%s assumes the mix of classes seen in training. If this site has more or "
            "fewer patients, that real difference is erased: use `adapt='controls'`.",
            _format_site_suffix(site),
        )  # fmt: skip
    return score_shift


def _warn_of_shift(trained: SavedModel, site: str, mean_prediction: float) -> None:
    card, counts = trained.card, trained.card.training.counts
    if card.outcome:
        comparison = f"The mean prediction is {mean_prediction:.4g}; "
        comparison += f"the training mean was {card.outcome.mean:.4g}"
    else:
        positive_classes = join_words(card.classes[1:], "or")
        comparison = f"{mean_prediction:.0%} are called {positive_classes}; "
        comparison += f"{sum(counts[1:]) / sum(counts):.0%} of the training cohort were"
        comparison += " in that class" * card.target.is_binary
    hint = " Consider `adapt='controls'`." * card.target.is_binary
    logger.warning(
        "Shift%s: these scans differ from the training data. %s. Another scanner or pipeline can "
        "shift scores while the ranking holds, and so can a real difference in who was scanned.%s",
        _format_site_suffix(site), comparison, hint
    )  # fmt: skip
