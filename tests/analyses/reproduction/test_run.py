from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_cohort, read_time_series, replace_time_series
from testing.pages import REGION_VALUES, run_evaluation, simulate_small_cohort, write_atlas

import neurosite as ns
from neurosite.analyses.evaluation.planning import plan_evaluation
from neurosite.analyses.reproduction import field, mixup, msainn
from neurosite.analyses.reproduction.figure_sections import (
    build_anticorrelation_section,
    build_region_weight_section,
)
from neurosite.analyses.reproduction.figures import draw_region_weight_figure, draw_sweep_figure
from neurosite.analyses.reproduction.study import ComputeBudget
from neurosite.analyses.reproduction.tables import BEST_EPOCH_COLUMN, compute_best_epoch_metrics
from neurosite.analyses.spec import RunContext
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.execution.outputs import TaskOutput
from neurosite.execution.tasks import FoldTask
from neurosite.report.anatomy import read_anatomy
from neurosite.report.blocks import FigureBlock, OmissionNote
from neurosite.report.outputs import ReportFiles
from neurosite.targets import BinaryTarget


def test_compute_best_epoch_metrics_selects_per_fold():
    def make_output(rows, *epochs):
        return TaskOutput(
            np.array(rows), np.zeros(2), arrays={"epoch_scores": np.array(epochs, dtype=float)}
        )

    folds = [make_output([0, 1], [-1, 1], [1, 1]), make_output([2, 3], [1, -1], [1, 2])]
    metadata = SubjectMetadata.from_arrays(BinaryTarget(), np.array([0, 1, 0, 1]))
    best = compute_best_epoch_metrics(folds, metadata, np.ones(4, dtype=bool))
    assert best[["accuracy", "auc"]].tolist() == [0.75, 1]


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort()


@pytest.fixture(scope="module")
def mapped_result(tmp_path_factory):
    """Return an evaluation with an atlas image, in which only regions 0 and 5 are anticorrelated.

    They are so only in the positive class; in the other class, regions 1 and 2 are.
    """
    directory, cohort = tmp_path_factory.mktemp("mapped"), simulate_small_cohort()
    rng = np.random.default_rng(0)
    scans = rng.normal(size=(len(cohort), 60, 8)) + rng.normal(size=(len(cohort), 60, 1))
    for scan, label in zip(scans, cohort.labels, strict=True):
        first, second = (0, 5) if label else (1, 2)
        scan[:, [first, second]] += 3 * rng.normal(size=(60, 1)) * [1, -1]
    cohort = replace_time_series(cohort, list(scans))
    view = replace(
        cohort.views[0],
        atlas=write_atlas(directory / "atlas.nii.gz"),
        region_values=REGION_VALUES,
        region_names=tuple(f"area-{index}" for index in range(8)),
    )
    models = ["log-ridge", "confounds"]
    return run_evaluation(replace(cohort, views=(view,)), None, models, folds=2)


def draw_study_sweep(cohort, table_name):
    """Return a sweep's axes, and the distinct values by metric and system that it was given."""
    tables = msainn.build_study(cohort, ComputeBudget()).tables
    (table,) = (table for table in tables if table.name == table_name)
    index = pd.MultiIndex.from_product(
        [table.metrics, [row.label for row in table.rows]], names=["metric", "system"]
    )
    values = pd.Series(np.arange(len(index)) + 40.0, index)
    frame = pd.DataFrame(
        {"published": np.nan, "leak_free": values, "low": 0, "high": 99, BEST_EPOCH_COLUMN: 99}
    )
    return draw_sweep_figure(frame.reset_index(), table.sweep_panels).axes, values


def get_curves(axes):
    return [np.asarray(line.get_ydata()).tolist() for line in axes.lines]


def test_draw_sweep_figure_puts_plain_network_beside_each_width_sweep(cohort):
    grid, values = draw_study_sweep(cohort, "figure-5")
    names = {"msainn": "1-D CNN", "msainn-mlp": "MLP", "msainn-cnn2d": "2-D CNN"}
    for axes, (model, plain_label) in zip(grid, names.items(), strict=True):
        systems = [f"{model}, {width}" for width in ("no autoencoder", 2048, 512, 128)]
        assert axes.get_title() == plain_label
        assert values["accuracy"][systems].tolist() in get_curves(axes)
        assert [values["accuracy"][plain_label]] * 2 in get_curves(axes)


def test_draw_sweep_figure_has_accuracy_and_auc_curves_of_fraction(cohort):
    (accuracy_axes, auc_axes), values = draw_study_sweep(cohort, "figure-6")
    systems = [f"{percentage}% kept" for percentage in (10, 30, 60, 100)]
    assert values["accuracy"][systems].tolist() in get_curves(accuracy_axes)
    assert (values["auc"][systems] / 100).tolist() in get_curves(auc_axes)
    assert auc_axes.get_xticks() == pytest.approx([10, 30, 60, 100])


@pytest.mark.slow
def test_draw_region_weight_figure_shows_every_region_on_one_scale(mapped_result):
    anatomy = read_anatomy(mapped_result.run.cohort.views[0])
    weights = pd.DataFrame({"plain": np.linspace(0.1, 0.8, 8), "adversarial": np.full(8, 0.9)})
    images = [
        image for axes in draw_region_weight_figure(weights, anatomy).axes for image in axes.images
    ]
    assert [image.get_clim() for image in images] == [(0.1, 0.9)] * 3
    np.testing.assert_array_equal(images[2].get_array(), weights.T)
    # Region 0 has the largest x, so it is drawn on the right.
    np.testing.assert_array_equal(images[0].get_array()[0].compressed()[:8], weights["plain"][::-1])

    no_atlas = replace(anatomy, voxels=None, problem="No atlas image.")
    heat_map_axes, _ = draw_region_weight_figure(weights, no_atlas).axes
    np.testing.assert_array_equal(heat_map_axes.images[0].get_array(), weights.T)


@pytest.mark.slow
def test_build_region_weight_section_omits_model_without_importance(mapped_result):
    anatomy = read_anatomy(mapped_result.run.cohort.views[0])
    models = ["confounds", "log-ridge"]
    blocks = build_region_weight_section(mapped_result, models, anatomy, ReportFiles()).blocks
    (figure,) = (block for block in blocks if isinstance(block, FigureBlock))
    assert blocks[0].topic == "region importance for confounds"
    assert b"log-ridge" in figure.svg
    assert b"confounds" not in figure.svg


@pytest.mark.slow
def test_build_anticorrelation_section_draws_negative_edges_of_positive_class(mapped_result):
    anatomy = read_anatomy(mapped_result.run.cohort.views[0])
    figure = build_anticorrelation_section(mapped_result, anatomy, ReportFiles()).blocks[-1]
    assert [index for index in range(8) if f"area-{index}".encode() in figure.svg] == [0, 5]

    no_atlas = replace(anatomy, voxels=None, problem="No atlas image.")
    (note,) = build_anticorrelation_section(mapped_result, no_atlas, ReportFiles()).blocks
    assert isinstance(note, OmissionNote)


@pytest.mark.slow
def test_field_study_trains_papers_networks_in_full_on_same_folds(cohort):
    resources = RunContext(jobs=1, device="cpu").resources
    field_run, msainn_run, mixup_run = (
        plan_evaluation(
            study.build_study(cohort, ComputeBudget()).experiments["main"], resources
        ).run
        for study in (field, msainn, mixup)
    )
    assert field_run.splits == msainn_run.splits == mixup_run.splits
    for name in ("msainn", "msainn-mlp", "msainn-cnn2d", "cnn1d", "mlp", "cnn2d", "sae", "vae"):
        assert field_run.models[name].settings["epochs"] == ns.make_model(name).epochs
    assert field_run.models["msainn"].tasks == msainn_run.models["msainn"].tasks
    assert field_run.models["sae"].tasks == mixup_run.models["sae"].tasks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "files", "table", "published"),
    [
        ("msainn", ["figure-5", "figure-6", "figure-8"], "table-2", 72.77),
        ("mixup", ["methods", "augmentation", "atlases"], "methods", 75.5),
    ],
)
def test_reproduce_quick_writes_tables_and_resumes(
    study, files, table, published, tmp_path, monkeypatch, caplog
):
    cohort = make_small_cohort()
    cohort = replace_time_series(
        cohort, read_time_series(cohort), [scan[:, :8] for scan in read_time_series(cohort)]
    )
    first = ns.reproduce(study, cohort, tmp_path, quick=True, jobs=1)
    assert "will take roughly" in caplog.text
    assert all((tmp_path / f"figures/{name}.svg").exists() for name in files)
    page = first.page.read_text()
    if study == "msainn":
        beats_chance = ns.load_result(tmp_path / "main").metrics["msainn"].verdicts.beats_chance
        assert (tmp_path / "tables/figure-7_msainn.csv").exists() == beats_chance
    assert ("Figure 7: anticorrelated regions" in page) == (study == "mixup")
    assert "Quick mode" in page
    assert "best epoch chosen on the test fold" in page

    row = pd.read_csv(tmp_path / f"tables/{table}.csv").iloc[0]
    main = ns.load_result(tmp_path / "main").summary()
    assert (row["metric"], row["published"], row["quick_mode"]) == ("accuracy", published, True)
    assert row["low"] < row["leak_free"] == pytest.approx(100 * main["accuracy"].iloc[0])
    assert row[BEST_EPOCH_COLUMN] >= row["leak_free"] - 1e-9

    monkeypatch.delattr(FoldTask, "run")
    resumed = ns.reproduce(study, cohort, tmp_path, quick=True, jobs=1)
    pd.testing.assert_frame_equal(resumed.tables[table], first.tables[table])
    with pytest.raises(ns.NeurositeError, match="overwrite=True"):
        ns.reproduce(study, cohort, tmp_path)
    with pytest.raises(ns.NeurositeError, match="overwrite=True"):
        ns.reproduce({"msainn": "mixup", "mixup": "msainn"}[study], cohort, tmp_path, quick=True)
    if study == "msainn":
        assert first.tables["table-5"]["leak_free"].notna().all()


@pytest.mark.slow
def test_reproduce_field_ranks_models(tmp_path):
    reproduction = ns.reproduce(
        "field", make_small_cohort(), tmp_path, quick=True, jobs=1, device="cpu"
    )
    table, main = (
        reproduction.tables["field"].set_index("system"),
        ns.load_result(tmp_path / "main"),
    )
    assert set(table.index) == {*ns.MODELS, "bnt-log"}
    assert table["auc"].is_monotonic_decreasing
    auc = {name: main.metrics[name].auc.estimate for name in ("cpm", "log-ridge")}
    assert table["difference"]["cpm"] == pytest.approx(100 * (auc["cpm"] - auc["log-ridge"]))
    assert (table["p_holm"] >= table["p"]).sum() == len(table) - 1
    assert table["unseen_auc"][["cpm", "bnt", "mlp"]].notna().tolist() == [True, False, False]
    assert table["note"][["bnt", "msainn"]].tolist() == ["4 of 10 epochs", ""]
    assert table["published"][["cgcn", "sae"]].tolist() == [71.6, 75.5]
