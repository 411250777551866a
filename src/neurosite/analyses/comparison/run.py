"""Run paired tests between results with the same subjects and folds."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, count, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from neurosite.analyses.comparison.spec import ComparisonSpec
from neurosite.analyses.recording import build_record
from neurosite.analyses.spec import RunContext
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.quality.duplicates import IndexPairs, label_connected_components
from neurosite.results.comparison import Comparison
from neurosite.results.result import Result, load_result
from neurosite.results.validation import EXTERNAL_VALIDATION
from neurosite.splits.outer import LEAVE_SITE_OUT
from neurosite.stats import comparison as paired
from neurosite.stats.intervals import IntervalEstimator
from neurosite.stats.predictions import Predictions
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike, compute_digest
from neurosite.support.progress import logger

ResultsByName = dict[str, Result]


def compare(
    results: Sequence[Result | PathLike] | Mapping[str, Result | PathLike],
    *,
    model: str | Sequence[str] = (),
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Test each model of each run against each model of the other runs, with Holm's correction.

    Parameters
    ----------
    results : list or dict of Result or path
        Two or more, from `evaluate` on the same folds or from `validate` on the same subjects.
        They are named after their directories, or by the keys of a dict.
    model : str or list of str, optional
        Compare only these. By default, all but the confounds' baseline.
    out : path, optional
        A directory for `comparisons.csv`.
    overwrite : bool
        Replace another comparison in `out`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> import neurosite as ns
    >>> runs = {name: ns.evaluate(ns.simulate(), name, cv=5) for name in ["log-ridge", "svm"]}
    >>> ns.compare(runs).table["metric"].tolist()
    ['auc', 'balanced_accuracy']
    """
    return run_comparison(ComparisonSpec(results, model), RunContext(out, overwrite))


def run_comparison(spec: ComparisonSpec, context: RunContext) -> Comparison:
    """Run the paired tests of `spec`, and return the comparison."""
    runs = _load_named_results(spec.results)
    selected = _select_models(
        runs, [spec.model] if isinstance(spec.model, str) else list(spec.model)
    )
    repeats = _find_shared_repeats(runs, selected)
    tables = {key: _select_predictions(runs[key[0]], key[1], repeats) for key in selected}
    _check_paired(runs, tables)
    fingerprint = compute_digest(*(table.to_csv() for table in tables.values()))
    record = build_record("compare", spec, fingerprint)
    comparison = Comparison(
        _run_paired_tests(runs, tables), runs, len(repeats), analysis_record=record
    )
    if context.out is None:
        return comparison
    comparison.save(context.out, overwrite=context.overwrite)
    return replace(comparison, folder=Path(context.out))


def _load_named_results(
    results: Sequence[Result | PathLike] | Mapping[str, Result | PathLike],
) -> ResultsByName:
    if isinstance(results, str | os.PathLike | Result) or len(results) < 2:
        raise NeurositeError("Give two directories of results, or more, to compare.")
    sources = results.values() if isinstance(results, Mapping) else results
    loaded = [result if isinstance(result, Result) else load_result(result) for result in sources]
    if isinstance(results, Mapping):
        return dict(zip(map(str, results), loaded, strict=True))
    paths = [(result.folder or Path(f"run {n}")).resolve() for n, result in enumerate(loaded, 1)]
    if duplicates := [path for path in paths if paths.count(path) > 1]:
        raise NeurositeError(f"{duplicates[0]} is given twice.")
    # Name each by the shortest path suffix that is unique.
    suffixes = ([Path(*path.parts[-n:]).as_posix() for path in paths] for n in count(1))
    return dict(
        zip(next(names for names in suffixes if len(set(names)) == len(names)), loaded, strict=True)
    )


def _select_models(runs: ResultsByName, requested: list[str]) -> list[tuple[str, str]]:
    """Return the name of the run and of the model for each set of predictions to compare."""
    available = dict.fromkeys(model for result in runs.values() for model in result.metrics)
    if unknown := [model for model in requested if model not in available]:
        raise NeurositeError(
            f"No run has {format_list(unknown)}. Give `model` from: {format_list(available)}."
        )
    selected = []
    for name, result in runs.items():
        defaults = [model for model in result.metrics if model != result.baseline] or result.metrics
        if not (models := [model for model in requested or defaults if model in result.metrics]):
            raise NeurositeError(
                f"{name} has no finished {format_list(requested) or 'model'} to compare."
            )
        selected += [(name, model) for model in models]
    return selected


def _find_shared_repeats(runs: ResultsByName, selected: list[tuple[str, str]]) -> set[int]:
    repeat_sets = [
        {fold.repeat for fold in runs[run].metrics[model].per_fold} for run, model in selected
    ]
    if not (shared := set.intersection(*repeat_sets)):
        raise NeurositeError(f"{format_list(runs)} share no repeat. {_format_splits_hint(runs)}")
    if shared != set.union(*repeat_sets):
        logger.warning("Only the %d repeat(s) that all the runs have are compared.", len(shared))
    return shared


def _select_predictions(result: Result, model: str, repeats: set[int]) -> pd.DataFrame:
    """Return the model's predictions, indexed and sorted by repeat and subject."""
    table = result.predictions
    table = table[(table["model"] == model) & table["repeat"].isin(repeats)]
    return table.set_index(["repeat", "subject"]).sort_index()


def _format_splits_hint(runs: ResultsByName) -> str:
    name, result = next(iter(runs.items()))
    source = str(result.folder / "splits.csv") if result.folder else f"{name}.splits"
    return f"To give them the same folds, evaluate the others again with `splits={source!r}`."


def _check_paired(runs: ResultsByName, tables: Mapping[tuple[str, str], pd.DataFrame]) -> None:
    (first, _), reference = next(iter(tables.items()))
    for (name, _), other in tables.items():
        run_names, kinds = f"{first} and {name}", {runs[first].run.cv, runs[name].run.cv}
        if EXTERNAL_VALIDATION in kinds and len(kinds) > 1:
            raise NeurositeError(
                f"Of {run_names}, one tests a saved model and the other is a cross-validation, "
                "so they cannot be paired. Compare runs of one command."
            )
        if len(unpaired := reference.index.symmetric_difference(other.index).unique("subject")):
            hint = "" if EXTERNAL_VALIDATION in kinds else f" {_format_splits_hint(runs)}"
            raise NeurositeError(
                f"{run_names} tested different participants: only one has {format_list(unpaired)}. "
                "Restrict both runs to their common participants, with `participants` or "
                f"`where`.{hint}"
            )
        outcome = f"`{runs[first].run.cohort.target.read_option}`"
        for column, keyword in [("label", outcome), ("site", "`site_column`")]:
            if len(
                differing := reference.index[
                    _find_mismatches(reference[column], other[column])
                ].unique("subject")
            ):
                raise NeurositeError(
                    f"{run_names} give another {column} to {format_list(differing)}. Run them "
                    f"with the same table and the same {keyword}."
                )
        # Folds may be numbered differently and still be the same.
        pairs = pd.concat({0: reference["fold"], 1: other["fold"]}, axis=1).droplevel("subject")
        pairs = pairs.reset_index().drop_duplicates()
        if any(pairs.duplicated(["repeat", side]).any() for side in (0, 1)):
            raise NeurositeError(f"{run_names} have different folds. {_format_splits_hint(runs)}")


def _find_mismatches(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Return a mask of the values that differ by more than a file's rounding."""
    if first.dtype.kind == second.dtype.kind == "f":
        return ~np.isclose(first, second, rtol=1e-9, atol=0)
    return np.asarray(first.astype(str) != second.astype(str))


def _build_subject_metadata(
    runs: ResultsByName, table: pd.DataFrame
) -> tuple[SubjectMetadata, pd.Index]:
    """Return the metadata and IDs. Subjects grouped in any of the runs share a group."""
    subject_table = table.groupby("subject")[["label", "site"]].first()
    links = IndexPairs()
    for cohort in (result.run.cohort for result in runs.values()):
        for subjects in (
            *cohort.groups,
            *(repeated.subjects for repeated in cohort.repeated_scans),
        ):
            rows = subject_table.index.get_indexer(pd.Index(subjects))
            links += pairwise(rows[rows >= 0].tolist())
    target, groups = cohort.target, label_connected_components(len(subject_table), links)
    y = target.parse_labels(subject_table["label"])
    return SubjectMetadata.from_arrays(
        target, y, subject_table["site"], groups=groups
    ), subject_table.index


def _run_paired_tests(
    runs: ResultsByName, tables: Mapping[tuple[str, str], pd.DataFrame]
) -> pd.DataFrame:
    metadata, subjects = _build_subject_metadata(runs, next(iter(tables.values())))
    kinds = {result.run.cv for result in runs.values()}
    uncertainty = IntervalEstimator(
        EXTERNAL_VALIDATION not in kinds, new_sites=LEAVE_SITE_OUT in kinds
    )
    predictions, values, metrics = {}, {}, metadata.target.compared_metrics[:2]
    for key, table in tables.items():
        table = table.reset_index()
        table["rows"] = subjects.get_indexer(pd.Index(table["subject"]))
        repeat, fold, row_indices = (table[name].to_numpy() for name in ("repeat", "fold", "rows"))
        predictions[key] = Predictions(
            repeat, fold, row_indices, *metadata.target.from_columns(table)
        )
        repeat_metrics = [
            metadata.target.scorer.compute_metrics(scored)
            for scored in predictions[key].split_by_repeat(metadata).values()
        ]
        values[key] = {
            name: np.mean([estimates[name].value for estimates in repeat_metrics])
            for name in metrics
        }

    pairs = [(a, b) for a, b in combinations(tables, 2) if a[0] != b[0]]
    tests = [
        paired.compare_predictions(metadata, predictions[a], predictions[b], uncertainty)
        for a, b in pairs
    ]
    rows = []
    for name in metrics:
        corrected = paired.adjust_holm(np.array([test[name].p for test in tests]))
        for (a, b), test, p in zip(pairs, tests, corrected, strict=True):
            rows.append((name, *a, *b, values[a][name], values[b][name], *test[name].values(), p))
    columns = ["metric", "run", "model", "minus_run", "minus_model", "value", "minus_value"]
    return pd.DataFrame(rows, columns=[*columns, "difference", "low", "high", "p", "p_holm"])
