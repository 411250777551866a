"""A finished evaluation, in memory and on disk."""

import html
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from neurosite.features.graph import ConnectomeGraph
from neurosite.results import directory as files
from neurosite.results.analysis_file import encode_record_file
from neurosite.results.interpretation import Importance, Interpretation
from neurosite.results.metrics import ModelMetrics
from neurosite.results.migrations import migrate_metrics, migrate_predictions, migrate_report_text
from neurosite.results.output_manifest import OutputManifest
from neurosite.results.region_tables import add_region_names
from neurosite.results.resuming import list_task_files
from neurosite.results.run import RUN_FORMAT, Run
from neurosite.support.errors import NeurositeError, format_list
from neurosite.support.files import PathLike, encode_csv, encode_json, parse_csv
from neurosite.targets import Target

Content = TypeVar("Content")
TEXT_COLUMNS = ("model", "subject", "site")
# fmt: off
SUMMARY_METRICS = (
    "balanced_accuracy", "auc", "sensitivity", "specificity", "accuracy", "precision", "f1",
    "r", "r2", "mae", "coverage", "pooled_r2", "pooled_mae",
)
# fmt: on


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The result of `evaluate`. Each attribute holds the content of the file of that name.

    Attributes
    ----------
    run : Run
    metrics : dict of ModelMetrics
        By model, as in ``result.metrics["log-ridge"].auc.estimate``.
    interpretation : Interpretation
    predictions, splits : DataFrame
    folder : Path or None
        The directory in which it is stored.
    """

    run: Run
    metrics: dict[str, ModelMetrics]
    interpretation: Interpretation
    predictions: pd.DataFrame
    splits: pd.DataFrame
    folder: Path | None = None

    def __repr__(self) -> str:
        return f"<Result of {format_list(self.metrics)}: {self.run.cv}>"

    def _repr_html_(self) -> str:
        table = self.summary().dropna(axis=1, how="all").to_html(na_rep="", float_format="%.3f")
        return f"<p>{html.escape(repr(self)[1:-1])}</p>{table}"

    @property
    def target(self) -> Target:
        """The target that was predicted."""
        return self.run.cohort.target

    @property
    def brain_models(self) -> list[str]:
        """The finished models that use brain data, in the requested order, never by score.

        Models that also use phenotypes are listed only if there is no other, as for a saved model.
        """
        models = self.run.models
        finished = (n for n in self.interpretation.models if n not in self.phenotype_models)
        return [n for n in finished if models[n].description.uses_brain] or self.phenotype_models

    @property
    def phenotype_models(self) -> list[str]:
        """The finished models that use phenotypes as well as brain data."""
        models = self.run.models
        return [name for name in self.interpretation.models if models[name].description.phenotypes]

    @property
    def baseline(self) -> str | None:
        """The finished model that uses no brain data, if there is one."""
        finished, models = self.interpretation.models, self.run.models
        return next((name for name in finished if not models[name].description.uses_brain), None)

    @property
    def lead(self) -> str:
        """The model that a summary describes."""
        return next(iter(self.brain_models or self.metrics))

    @property
    def is_within_sites(self) -> bool:
        """Whether the primary metrics are computed within sites, and so differ from pooled."""
        return len(self.run.cohort.sites) > 1 and self.metrics[self.lead].headline == "within-site"

    def summary(self) -> pd.DataFrame:
        """Summarise the performance of each model.

        Returns
        -------
        DataFrame
            One row per model. An undefined metric is NaN.
        """
        primary = self.target.primary_metric
        rows = {
            name: {
                **{
                    key: metric.estimate
                    for key in SUMMARY_METRICS
                    if (metric := getattr(metrics, key))
                },
                f"{primary}_low": metrics.main.low,
                f"{primary}_high": metrics.main.high,
                f"pooled_{primary}": metrics.pooled.estimate,
                f"unseen_sites_{primary}": metrics.unseen_sites
                and metrics.unseen_sites.main.estimate,
                **({"calibration_slope": metrics.calibration.slope} if metrics.calibration else {}),
                "site_accuracy": metrics.site_accuracy and metrics.site_accuracy.estimate,
                "explained_by_site": metrics.audit.explained_by_site.share,
                "explained_by_motion": metrics.audit.explained_by_motion.share,
                "p_value": metrics.p_value,
            }
            for name, metrics in self.metrics.items()
        }
        table = pd.DataFrame.from_dict(rows, orient="index", dtype=float).rename_axis("model")
        if self.run.adapt:
            table["adaptation"] = [metrics.adaptation or "" for metrics in self.metrics.values()]
        return table

    def importance(self, model: str) -> pd.DataFrame:
        """Rank the regions by importance.

        Parameters
        ----------
        model : str
            A key of `metrics`.

        Returns
        -------
        DataFrame
            One row per region of each view, most important first. With an atlas, it has each
            region's `name`, the `overlap` of a borrowed name, and its coordinates.
        """
        tables = [
            pd.DataFrame({"view": view.name, "region": view.regions}).assign(
                importance=importance.mean,
                sd=importance.sd,
                **{"p_fwe": importance.p_fwe} if importance.p_fwe else {},
            )
            for view, importance in zip(
                self.run.cohort.views, self._get_view_importances(model), strict=True
            )
        ]
        table = pd.concat(tables).sort_values("importance", ascending=False, ignore_index=True)
        return add_region_names(table, self.run.cohort.views)

    def edge_importance(self, model: str) -> pd.DataFrame:
        """List the importance of every edge.

        Parameters
        ----------
        model : str
            A key of `metrics`.

        Returns
        -------
        DataFrame
            One row per edge of each view, with `view`, `region_a`, `region_b` and `importance`.
            With an atlas, it has `name_a`, `overlap_a`, `name_b` and `overlap_b`.
        """
        views = self._get_view_importances(model)
        if not (values := [value for view in views for value in view.all_edges or ()]):
            raise NeurositeError("This result has only the leading edges. Evaluate it again.")
        table = ConnectomeGraph(self.run.cohort.views).edges.assign(importance=values)
        return add_region_names(table, self.run.cohort.views)

    def _get_view_importances(self, model: str) -> list[Importance]:
        interpretation = self.interpretation.models.get(model)
        if not interpretation or not interpretation.importance:
            raise NeurositeError(
                f"This result has no region importance for {model!r}. A model has it only if it "
                "reads scans and beats chance."
            )
        return list(interpretation.importance.values())

    def measure_importance(self, model: str) -> pd.DataFrame:
        """Rank the tabular measures by absolute importance.

        Parameters
        ----------
        model : str
            A key of `metrics`.

        Returns
        -------
        DataFrame
            One row per column of each table. The sign of `importance` is the effect's direction.
        """
        interpretation = self.interpretation.models.get(model)
        if not interpretation or not interpretation.measures:
            raise NeurositeError(
                f"This result has no importance of measures for {model!r}. A model has it only if "
                "it takes `features` or a `predictor`, and beats chance."
            )
        tables = [
            pd.DataFrame(
                {
                    "view": view,
                    "measure": importance.measures,
                    "importance": importance.mean,
                    "sd": importance.sd,
                }
            ).assign(**{"toward": importance.toward} if importance.toward else {})
            for view, importance in interpretation.measures.items()
        ]
        ranked = pd.concat(tables).sort_values(
            "importance", key=abs, ascending=False, kind="stable"
        )
        return ranked.reset_index(drop=True)

    def save(self, out: PathLike, *, overwrite: bool = False) -> "Result":
        """Write the result's files to a directory. A run cannot resume from them.

        Parameters
        ----------
        out : path
            The output directory.
        overwrite : bool
            Whether to replace other results in `out`.

        Returns
        -------
        Result
            The result as stored.
        """
        out = Path(out)
        if not overwrite and (stored := load_if_equal(out, self)):
            return stored
        with files.lock_directory(out) as manifest:
            manifest.check_writable([files.RUN_FILE, *files.RESULT_FILES])
            if not overwrite:
                files.check_no_results(manifest)
            result = write_result(self, manifest)
            manifest.remove(set(manifest.list_files("tasks")) - set(list_task_files(self.run)))
            return result


def load_if_equal(directory: Path, result: Result) -> Result | None:
    """Return the result stored in `directory` if it equals `result`, apart from timings."""
    with suppress(NeurositeError):
        stored = load_result(directory)
        if _strip_timings(stored.run) == _strip_timings(result.run):
            return stored if _serialize_result(stored) == _serialize_result(result) else None
    return None


def _strip_timings(run: Run) -> Run:
    """Return `run` without the fields that differ between two executions of one analysis."""
    models = {name: replace(model, seconds=0) for name, model in run.models.items()}
    return replace(
        run,
        models=models,
        seconds={},
        resources=None,
        checksums={},
        neurosite_format=RUN_FORMAT,
        analysis_record=None,
    )


def _serialize_result(result: Result) -> dict[str, bytes]:
    tables = map(encode_csv, (result.predictions, result.splits))
    records = map(encode_json, (result.metrics, result.interpretation))
    return dict(zip(files.RESULT_FILES, (*tables, *records), strict=True))


def write_result(result: Result, manifest: OutputManifest) -> Result:
    """Replace the results and delete the report of a locked directory; keep its tasks."""
    contents = _serialize_result(result)
    run = files.add_checksums(result.run, contents)
    contents |= encode_record_file(run.analysis_record)  # it has no checksum, as users may edit it
    contents[files.RUN_FILE] = encode_json(run)  # last, since it marks the other files as complete
    manifest.write("result", contents, stale=manifest.list_files("result", "report"))
    return replace(result, run=run, folder=manifest.directory)


def load_result(folder: PathLike) -> Result:
    """Load the result that `evaluate` wrote, in this release or any earlier one.

    Parameters
    ----------
    folder : path
        The output directory of the evaluation.

    Returns
    -------
    Result
    """
    run = files.read_run(directory := Path(folder))
    if run.status == "running":
        raise NeurositeError(f"The run in {directory} has not finished. Start it again to resume.")

    def read_file(name: str, parse: Callable[[bytes], Content]) -> Content:
        with files.open_stored_file(directory / name) as content:
            if name in run.checksums and run.checksums[name] != files.compute_text_checksum(
                content
            ):
                raise ValueError("it was changed or cut short after it was written")
            return parse(content)

    def parse_table(content: bytes, row_count: int) -> pd.DataFrame:
        text_columns = TEXT_COLUMNS + run.cohort.target.text_columns
        table = parse_csv(content, text_columns)
        if len(table) != row_count or not content.endswith(b"\n"):
            raise ValueError(f"it should have {row_count} whole rows")
        return table

    def parse_metrics(content: bytes) -> dict[str, ModelMetrics]:
        stored = json.loads(content).items()
        return {
            name: ModelMetrics.from_json(migrate_metrics(record, run.cohort.classes))
            for name, record in stored
        }

    metrics = read_file("metrics.json", parse_metrics)
    interpretation = read_file(
        "interpretation.json", lambda c: Interpretation.from_json(json.loads(c))
    )
    folds = [
        (fold.repeat, fold.fold, fold.people)
        for model in metrics.values()
        for fold in model.per_fold
    ]
    predictions = read_file(
        "predictions.csv", lambda c: parse_table(c, sum(size for *_, size in folds))
    )
    splits = read_file("splits.csv", lambda c: parse_table(c, sum(size for *_, size in set(folds))))
    run, predictions = migrate_report_text(run, metrics), migrate_predictions(predictions, metrics)
    return Result(run, metrics, interpretation, predictions, splits, directory)
