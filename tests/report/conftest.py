import shutil
from dataclasses import replace

import pytest
from testing.pages import (
    REGION_VALUES,
    SPECIAL_NAMES,
    assign_columns,
    run_evaluation,
    simulate_small_cohort,
    write_atlas,
)

from neurosite.analyses.reporting import write_report
from neurosite.models.registry import make_model
from neurosite.results.result import load_result
from neurosite.targets import BinaryTarget


@pytest.fixture(scope="session")
def full_report(tmp_path_factory):
    """Return a read-only report with every section, whose names contain special characters."""
    directory = tmp_path_factory.mktemp("full")
    cohort = simulate_small_cohort(effect=3)
    rows = range(len(cohort))
    cohort = assign_columns(
        cohort,
        site=[SPECIAL_NAMES[row % 4] for row in rows],
        subject=[SPECIAL_NAMES[row] if row < 4 else str(row) for row in rows],
    )
    view = replace(
        cohort.views[0],
        name="../$v$",
        atlas=write_atlas(directory / "atlas.nii.gz"),
        region_values=REGION_VALUES,
        region_names=(*SPECIAL_NAMES, "e", "f", "g", "h"),
    )
    cohort = replace(cohort, views=(view,), target=BinaryTarget(("=1+1", "$x$")))
    cohort = cohort.exclude(["<b>x</b>" if row < 4 else "" for row in rows])
    network_settings = {"epochs": 8, "dense_width": 8, "learning_rate": 0.003}
    models = {
        "<b>x</b>": "log-ridge",
        "$x$": make_model("msainn", autoencoder_width=4, **network_settings),
        "=1+1": make_model("cnn1d", **network_settings),
    }
    run_evaluation(cohort, directory, {"<b>x</b>": "log-ridge"}, folds=2, permutations=19)
    run_evaluation(cohort, directory, models, folds=2, prevalence=0.02)
    write_report(directory)
    return directory


@pytest.fixture
def result(full_report):
    return load_result(full_report)


@pytest.fixture
def copied_report(full_report, tmp_path):
    return shutil.copytree(full_report, tmp_path / "copy")
