"""Commands replace all of their earlier outputs, and no other file."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assign_subject_columns, make_outcome_data, make_small_cohort
from sklearn.svm import LinearSVC

import neurosite as ns
from neurosite.analyses.reproduction import page
from neurosite.analyses.reproduction.spec import STUDIES
from neurosite.analyses.reproduction.study import Study, make_experiment_spec
from neurosite.results import output_manifest
from neurosite.results.directory import delete_outputs
from neurosite.results.output_manifest import MANIFEST_NAME, OutputManifest

RELEASED = Path(__file__).parents[1] / "released"
OPTIONS = {"folds": 2, "jobs": 1, "baseline": False, "unseen_sites": False}
USER_FILES = [
    "participants.json",
    "notes.csv",
    ".lock",
    f".{'a' * 32}.part",
    f"tasks/{'a' * 32}.json",
    f"tasks/{'a' * 32}.safetensors",
    "tables/mine.csv",
    "figures/mine.svg",
    "report.html",
]


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort(regions=6)


@pytest.fixture(scope="module")
def commands(cohort):
    """Each command that writes a directory, as a function of a cohort and its options."""
    model = ns.train(make_small_cohort(regions=6, sample=1), jobs=1)
    runs = {name: ns.evaluate(cohort, name, **OPTIONS) for name in ("log-ridge", "svm")}
    return {
        "evaluate": lambda data, **options: ns.evaluate(data, **OPTIONS, **options),
        "validate": lambda data, **options: ns.validate(model, data, jobs=1, **options),
        "contrast": lambda data, **options: ns.contrast(data, permutations=99, jobs=1, **options),
        "compare": lambda data, **options: ns.compare(runs, **options),
    }


def write_user_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text("mine")


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def list_visible_files(directory):
    return {name for name in read_files(directory) if not name.startswith(".neurosite")}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["evaluate", "validate", "contrast", "compare"])
def test_commands_keep_user_files(commands, cohort, command, tmp_path):
    write_user_files(tmp_path, USER_FILES)
    for overwrite in (False, True):
        result = commands[command](cohort, out=tmp_path, overwrite=overwrite)
    with pytest.raises(ns.NeurositeError, match=r"report\.html from something else"):
        ns.write_report(result, overwrite=True)
    assert {read_files(tmp_path)[name] for name in USER_FILES} == {b"mine"}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("evaluate", "run.json"),
        ("evaluate", "splits.csv"),
        ("validate", "metrics.json"),
        ("contrast", "regions.csv"),
        ("contrast", "contrast.json"),
        ("compare", "comparisons.csv"),
    ],
)
def test_overwrite_refuses_user_file_with_output_name(commands, cohort, command, name, tmp_path):
    write_user_files(tmp_path, [name])
    with pytest.raises(ns.NeurositeError, match=f"{name} from something else"):
        commands[command](cohort, out=tmp_path, overwrite=True)
    assert list_visible_files(tmp_path) == {name}
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("command", ["evaluate", "validate", "contrast"])
def test_overwrite_with_equal_metrics_replaces_ids(commands, cohort, command, tmp_path):
    for prefix in ("secret", "anonymous"):
        renamed = assign_subject_columns(
            cohort, subject=[f"{prefix}{row:02}" for row in range(len(cohort))]
        )
        renamed = renamed.exclude(["motion"] + [""] * (len(cohort) - 1))
        commands[command](renamed, out=tmp_path, overwrite=True)
        if prefix == "secret":
            OutputManifest(tmp_path).write("report", {"tables/exclusions.csv": b"secret00"})
    contents = b"".join(read_files(tmp_path).values())
    assert b"anonymous" in contents
    assert b"secret" not in contents


@pytest.mark.slow
def test_validate_with_equal_metrics_and_other_ids_needs_overwrite(commands, cohort, tmp_path):
    for _ in range(2):
        commands["validate"](cohort, out=tmp_path)
    renamed = assign_subject_columns(cohort, subject="x" + cohort.people["subject"])
    with pytest.raises(ns.NeurositeError, match="overwrite=True"):
        commands["validate"](renamed, out=tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"),
    [("evaluate", "validate"), ("contrast", "evaluate"), ("compare", "contrast")],
)
def test_overwrite_deletes_outputs_of_other_command(commands, cohort, first, second, tmp_path):
    commands[first](cohort, out=tmp_path / "reused")
    OutputManifest(tmp_path / "reused").write("report", {"figures/stale.svg": b""})
    for name in ("reused", "fresh"):
        commands[second](cohort, out=tmp_path / name, overwrite=True)
    assert list_visible_files(tmp_path / "reused") == list_visible_files(tmp_path / "fresh")


@pytest.mark.slow
@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_overwrite_directory_without_manifest(commands, cohort, version, tmp_path):
    directory = shutil.copytree(RELEASED / version / "run", tmp_path / "old")
    write_user_files(directory, ["tables/old.csv", "maps/old.nii.gz", *USER_FILES[:-1]])
    (directory / ".report-files.json").write_text('["maps/old.nii.gz", "figures/../notes.csv"]')
    (directory / "report.html").write_text(
        "<code>tables/old.csv</code> Written by neurosite 0.2.0, a research tool."
    )
    for out in (directory, tmp_path / "fresh"):
        commands["evaluate"](cohort, out=out, overwrite=True)
    expected = list_visible_files(tmp_path / "fresh") | set(USER_FILES[:-1])
    assert list_visible_files(directory) == expected


def test_edited_report_file_is_neither_replaced_nor_deleted(tmp_path):
    OutputManifest(tmp_path).write("report", {"report.html": b"first"})
    write_user_files(tmp_path, ["report.html"])
    with pytest.raises(ns.NeurositeError, match="edited since"):
        OutputManifest(tmp_path).write("report", {"report.html": b"second"})
    delete_outputs(tmp_path)
    assert read_files(tmp_path) == {"report.html": b"mine"}


def test_edited_result_file_is_backed_up(tmp_path):
    OutputManifest(tmp_path).write("result", {"a.csv": b"first"})
    write_user_files(tmp_path, ["a.csv", "a.csv.1.bak"])
    OutputManifest(tmp_path).write("result", {"a.csv": b"second"})
    assert [read_files(tmp_path)[name] for name in ("a.csv", "a.csv.2.bak")] == [b"second", b"mine"]


@pytest.mark.parametrize("completed_write_count", range(6))
def test_manifest_lists_every_output_after_interruption(
    completed_write_count, tmp_path, monkeypatch
):
    OutputManifest(tmp_path).write("report", {"a": b"1", "b": b"1", "stale": b"1"})
    remaining = iter(range(completed_write_count))

    def add_interruption(write):
        def write_or_interrupt(*arguments):
            if next(remaining, None) is None:
                raise KeyboardInterrupt
            write(*arguments)

        return write_or_interrupt

    with monkeypatch.context() as patch:
        for name in ("write_bytes", "write_json"):
            patch.setattr(output_manifest, name, add_interruption(vars(output_manifest)[name]))
        with pytest.raises(KeyboardInterrupt):
            OutputManifest(tmp_path).write("report", dict.fromkeys("abc", b"2"), stale=["stale"])
    delete_outputs(tmp_path)
    assert not tmp_path.exists()


def test_manifest_ignores_paths_outside_directory(tmp_path):
    write_user_files(tmp_path, ["outside", "out/inside"])
    names = ["../outside", str(tmp_path / "outside"), ""]
    (tmp_path / "out" / MANIFEST_NAME).write_text(
        json.dumps({name: {"group": "result"} for name in names})
    )
    delete_outputs(tmp_path / "out")
    assert set(read_files(tmp_path)) == {"outside", "out/inside"}


@pytest.mark.parametrize(
    ("old", "new"),
    [('"seed": 0', '"seed": 1'), ('"run.json"', '"run.jsom"'), ('"checksums"', '"checksum"')],
)
def test_load_result_refuses_modified_run_record(commands, cohort, old, new, tmp_path):
    commands["evaluate"](cohort, out=tmp_path)
    path = tmp_path / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text())))
    assert ns.load_result(tmp_path).run.seed == 0
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ns.NeurositeError, match=r"run\.json.*changed or cut short"):
        ns.load_result(tmp_path)
    commands["evaluate"](cohort, out=tmp_path, overwrite=True)
    assert ns.load_result(tmp_path).run.seed == 0


def assert_reloaded_equal(result):
    loaded = ns.load_result(result.folder)
    for name in ("predictions", "splits"):
        pd.testing.assert_frame_equal(
            getattr(loaded, name), getattr(result, name), check_exact=True
        )
    for name in ("run", "metrics", "interpretation"):
        assert getattr(loaded, name) == getattr(result, name)


@pytest.mark.parametrize("models", [["log-ridge", LinearSVC()], [LinearSVC()], ["svm"]])
def test_load_result_equals_returned_result(cohort, models, tmp_path):
    result = ns.evaluate(cohort, models, out=tmp_path, **OPTIONS)
    assert result.predictions["probability"].dtype == np.float64
    assert_reloaded_equal(result)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", {"target": "outcome"}),
        ("classes", {"label_column": "outcome", "classes": "=a,1,2.5"}),
    ],
)
def test_load_result_equals_returned_result_for_other_targets(kind, options, tmp_path):
    cohorts = []
    for seed in (0, 1):
        scans, table = make_outcome_data(kind, seed=seed)
        table = table.replace({"low": "=a", "mid": "1", "high": "2.5"})
        cohorts.append(ns.cohort_from_arrays(scans, table, **options))
    assert_reloaded_equal(ns.evaluate(cohorts[0], out=tmp_path / "a", **OPTIONS))
    model = ns.train(cohorts[0], jobs=1)
    assert_reloaded_equal(ns.validate(model, cohorts[1], out=tmp_path / "b", jobs=1))


def test_load_result_equals_returned_validation(commands, cohort, tmp_path):
    assert_reloaded_equal(commands["validate"](cohort, out=tmp_path))


def test_load_contrast_equals_returned_contrast(commands, cohort, tmp_path):
    expected, actual = commands["contrast"](cohort, out=tmp_path), ns.load_contrast(tmp_path)
    for name in ("edges", "regions", "networks", "components"):
        pd.testing.assert_frame_equal(
            getattr(actual, name), getattr(expected, name), check_exact=True
        )


@pytest.mark.slow
def test_comparison_report_without_scans(cohort, tmp_path):
    table = cohort.people[["subject", "site", "label"]]
    measures = pd.DataFrame(np.random.default_rng(0).normal(size=(len(table), 12)))
    measures = measures.add_prefix("thickness").assign(subject=table["subject"])
    tabular = ns.load_cohort(participants=table, features=measures)
    runs = {
        f"run{penalty}": ns.evaluate(tabular, settings={"penalty": penalty}, **OPTIONS)
        for penalty in (1, 9)
    }
    page = ns.write_report(ns.compare(runs, out=tmp_path))
    assert "(12 measures)" in page.read_text(encoding="utf-8")


@pytest.mark.slow
def test_reproduce_deletes_unused_experiments_only_with_overwrite(cohort, tmp_path, monkeypatch):
    names = ["main", "extra"]

    def build_study(cohort, budget):
        experiments = {
            name: make_experiment_spec(cohort, {"svm": ns.make_model("svm")}) for name in names
        }
        return Study("A study", experiments, [], [], "Connectomes")

    monkeypatch.setitem(STUDIES, "msainn", build_study)
    monkeypatch.setattr(page, "write_study_page", lambda *arguments: tmp_path)
    monkeypatch.setattr(page, "format_claims", lambda study, claims: claims)
    ns.reproduce("msainn", cohort, tmp_path, quick=True, jobs=1)
    names.remove("extra")
    write_user_files(tmp_path, ["extra/notes.csv"])
    ns.reproduce("msainn", cohort, tmp_path, quick=True, jobs=1)
    assert (tmp_path / "extra/run.json").exists()
    ns.reproduce("msainn", cohort, tmp_path, quick=True, jobs=1, overwrite=True)
    assert read_files(tmp_path / "extra") == {"notes.csv": b"mine"}
