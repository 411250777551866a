"""In-memory migrations of records from earlier formats. Stored files are never changed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from neurosite.features.edges import count_edges
from neurosite.models.base import Classifier
from neurosite.models.description import (
    GRADIENT_IMPORTANCE,
    KERNEL_GRADIENT_IMPORTANCE,
    KERNEL_IMPORTANCE,
    PATTERN_IMPORTANCE,
    POOLED_PATTERN_IMPORTANCE,
    SITE_CORRECTION_STEP,
    ModelDescription,
)
from neurosite.models.model_resolution import resolve_models
from neurosite.models.protocols.description import build_description
from neurosite.models.registry import MODELS
from neurosite.results.metrics import ModelMetrics
from neurosite.results.run import Run
from neurosite.support.records import to_json_value
from neurosite.support.tensor_files import Arrays, compute_checksum
from neurosite.support.text_formatting import format_subject_count, join_words

Json = dict[str, Any]

# What reports say of older results, by the name of the passage that it replaces.
FORMAT_1_RUN_TEXT = {
    "statistical_methods": "Metrics were pooled over sites, confidence intervals were "
    "bootstrapped, and models were compared with the corrected resampled t-test (Nadeau and "
    "Bengio 2003).",
    "confound_answer": "Not tested by the version that computed these results.",
    "flag_criteria": "",
    "stability": "Stability is the rank correlation between folds, which is 0.7 to 0.9 for noise.",
}
FORMAT_2_RUN_TEXT = {"missing_edge_treatment": "were set to 0", "leave_site_out_intervals": ""}
FORMAT_1_CARD_TEXT = {
    "training_metrics_note": " They are pooled over sites, and use a threshold of 0.5.",
    "training_metrics_scope": ", pooled over sites",
}


def requires_run_checksum(run: Json) -> bool:
    """Return whether the format of `run` always stores a checksum of `run.json` itself."""
    return bool(run["neurosite_format"] >= 3)


def migrate_run(run: Json) -> Json:
    """Return `run` in the current format. Format 1's model descriptions are rebuilt."""
    if run["neurosite_format"] == 1:
        run["threshold"] = 0.5
        site_count = 1 if run["cv"] == "within-site" else len(run["cohort"]["sites"])
        for model in run["models"].values():
            model["description"] = to_json_value(
                _rebuild_description(model["model"], model["settings"], site_count)
            )
    for model in run["models"].values():
        _correct_citation(model)
    if validation := run.get("validation"):
        _migrate_card(validation["card"])
    return run


def migrate_report_text(run: Run, metrics: Mapping[str, ModelMetrics]) -> Run:
    """Return `run` with the report text that describes the methods of its format."""
    if run.neurosite_format <= 2:
        run = replace(run, report_text=FORMAT_2_RUN_TEXT)
    if _has_format_1_metrics(metrics):
        caution = (
            f"Version {run.version} pooled its metrics over sites, which is misleading if "
            "prevalence differs between sites. Its tests and audit were also less stringent. "
            "Evaluate the cohort again."
        )
        run = replace(
            run,
            report_text=FORMAT_2_RUN_TEXT | FORMAT_1_RUN_TEXT,
            report_cautions={"Results of an earlier version": caution},
        )
    return run


def migrate_predictions(table: pd.DataFrame, metrics: Mapping[str, ModelMetrics]) -> pd.DataFrame:
    """Return `table` with `score` and `predicted`, which follow from format 1's `probability`."""
    if not _has_format_1_metrics(metrics):
        return table
    probability, limits = pd.to_numeric(table["probability"]), np.finfo(np.float64)
    score = logit(probability.clip(limits.tiny, 1 - limits.epsneg))
    return table.assign(score=score, predicted=(probability >= 0.5).astype(int))


def _has_format_1_metrics(metrics: Mapping[str, ModelMetrics]) -> bool:
    """Check the metrics themselves, since saving a loaded result updates its format number."""
    return any(record.headline == "pooled" for record in metrics.values())


def migrate_metrics(metrics: Json, classes: tuple[str, ...]) -> Json:
    """Return one model's `metrics` in the current format.

    Format 1 pooled every metric over sites, and had no test against the confounds. Formats 1
    and 2 stored a site's or subgroup's count of positives, but no counts by class.
    """
    if len(classes) == 2:
        for record in filter(None, (metrics, metrics.get("unseen_sites"))):
            for groups in (record["per_site"], *record["subgroups"].values()):
                for group in groups.values():
                    counts = group["people"] - group["positives"], group["positives"]
                    group.setdefault("class_counts", dict(zip(classes, counts, strict=True)))
    if "headline" in metrics:
        return metrics
    low = metrics["auc"]["low"]
    pooled_names = ("auc", "balanced_accuracy", "sensitivity", "specificity")
    return {
        "headline": "pooled",
        **{f"pooled_{name}": metrics[name] for name in pooled_names},
        "verdicts": {"beats_chance": None if low is None else low > 0.5, "adds_to_confounds": None},
    } | metrics


def migrate_contrast(design: Json) -> Json:
    """Return the record of `contrast.json` in the current format.

    Format 1 permuted a pooled-variance t, and imputed missing values instead of excluding subjects.
    """
    if "adjustment" in design:
        return design
    cautions = {
        "Earlier method": f"These tests, from neurosite {design['version']}, assume equal "
        "variances and linear covariate effects, and impute missing values. Run the contrast again "
        "for robust tests."
    }
    imputed = [
        f"{name} of {format_subject_count(count)}"
        for name, count in design["nuisance"].items()
        if count
    ]
    if imputed:
        cautions["Imputed covariates"] = f"The site mean was imputed for the {join_words(imputed)}."
    methods = _format_permutation_methods(design)
    return design | {
        "adjustment": {"excluded_count": 0, "omitted": {}, "terms": [], "is_sufficient": True},
        "report_text": {"test_methods": methods, "replicate": "permutation"},
        "report_cautions": cautions,
    }


def _format_permutation_methods(design: Json) -> str:
    missing_regions = design["cohort"]["missing_regions"]
    has_networks = any(view.get("networks") for view in design["cohort"]["views"])
    sentences = {
        "Missing nuisance values were imputed by the site mean.": any(design["nuisance"].values()),
        f"The edges of regions without signal, in {format_subject_count(len(missing_regions))}, "
        "were imputed from the nuisance model.": missing_regions,
        "Regions were tested by the root mean square of their edges' partial correlations"
        + ", and pairs of brain networks by the same model of their mean connectivity"
        * has_networks
        + ".": True,
        f"Two-sided p-values were obtained from {design['permutations']:,} permutations of the "
        "nuisance model's residuals within sites (Freedman and Lane 1983), with seed "
        f"{design['seed']}.": True,
        "The nuisance variables' contribution to the permuted variance was taken at its expected "
        "value.": design["nuisance"] and not design["refitted"],
        f"Relatives and near-duplicate scans ({format_subject_count(design['related'])}) were "
        "exchanged only among themselves or as whole groups (Winkler et al. "
        "2015).": design["related"],
        "Where no permutation reached an observed t, its uncorrected p was taken from Student's "
        "distribution with at least the permutations' variance.": True,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def migrate_model(header: Json, arrays: Arrays, is_intact: bool) -> tuple[Json, bool]:
    """Return the header in the current format and its integrity. `arrays` is updated in place.

    Format 1 stored a checksum of the arrays alone, and its scores were log-odds. Formats 1 and 2
    read a missing edge as a correlation of 0, and imputed only whole scans.
    """
    edge_count = sum(count_edges(len(view["regions"])) for view in header["card"]["views"])
    if header["neurosite_model_format"] == 1:
        is_intact = header["checksum"] == compute_checksum(arrays)
        header["settings"] = _get_format_1_defaults(header["model"]) | _migrate_settings(
            header["settings"]
        )
        header["card"]["headline"] = "pooled"
        added_attributes: Json = {"boundary_": 0.0, "calibration_": [1.0, 0.0], "calibrated_": True}
        added_attributes |= {"directions_": np.empty((edge_count, 0))}
        if header["model"] == "confounds":
            levels, site_fractions = arrays["model.sites_"], arrays["model.site_shares_"]
            added_attributes |= {
                "levels_": levels,
                "shares_": site_fractions,
                "owners_": [0] * len(levels),
            }
        arrays |= {f"model.{name}": np.asarray(value) for name, value in added_attributes.items()}
    if header["neurosite_model_format"] <= 2:
        header["card"]["missing_edges"] = "zero"
        for view in header["card"]["views"]:
            view["detrend"] = True
        means = np.zeros(edge_count * (header["model"] != "confounds"), np.float32)
        if header["model"] == "log-ridge":
            means = arrays.pop("model.mean_", means)
            arrays["model.measure_patterns_"] = np.empty(0)  # importance was not stored
            arrays["model.scans_at_chance_"] = np.array(False)
        arrays["model.edge_means_"] = means
    _migrate_card(header["card"])
    return header, is_intact


def _correct_citation(record: Json) -> None:
    """Correct the year that 0.3.0 cites for `mida`, so that it matches the reference list."""
    if description := record.get("description"):
        description["kind"] = description["kind"].replace("Kunda et al. 2022", "Kunda et al. 2023")


def _migrate_card(card: Json) -> None:
    _correct_citation(card)
    if card.get("headline") == "pooled":
        card["report_text"] = FORMAT_1_CARD_TEXT


def _get_format_1_defaults(name: str) -> Json:
    """Return the settings that disable the steps added after format 1."""
    disabled = {"remove_pipeline": False, "calibrate": name == "msainn-log"}
    return {
        key: disabled[key]
        for key in disabled
        if name in MODELS and key in MODELS[name]().get_settings()
    }


def _migrate_settings(settings: Json) -> Json:
    """Replace `remove_site="held-out"`, which affected fitting only, with True."""
    return (
        settings | {"remove_site": True} if settings.get("remove_site") == "held-out" else settings
    )


def _rebuild_description(name: str, stored_settings: Json, site_count: int) -> ModelDescription:
    settings = _get_format_1_defaults(name) | _migrate_settings(stored_settings)
    grid, harmonize = settings.pop("tune", {}), settings.pop("harmonize", None)
    if name not in MODELS or isinstance(settings.get("encoder"), dict):
        return ModelDescription(
            f"{Classifier.description} ({name})", importance=(POOLED_PATTERN_IMPORTANCE,)
        )
    tune = {key: [_migrate_settings({key: value})[key] for value in grid[key]] for key in grid}
    description = build_description(
        resolve_models(name, settings, tune, harmonize)[name], site_count
    )
    skipped = [SITE_CORRECTION_STEP] if stored_settings.get("remove_site") is True else []
    is_network = MODELS[name].uses_torch
    measures = {
        KERNEL_IMPORTANCE: KERNEL_GRADIENT_IMPORTANCE,
        PATTERN_IMPORTANCE: GRADIENT_IMPORTANCE if is_network else POOLED_PATTERN_IMPORTANCE,
    }
    importance = tuple(measures[measure] for measure in description.importance)
    return replace(description, importance=importance).remove_steps(skipped)
