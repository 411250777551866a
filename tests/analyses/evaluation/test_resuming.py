"""Resume, extend and protect a results directory."""

import errno
import json
import os
import time
from pathlib import Path

import pandas as pd
import pytest
from helpers import (
    assign_subject_columns,
    get_probabilities,
    make_fast_model,
    make_small_cohort,
    read_time_series,
    replace_time_series,
)
from sklearn.linear_model import LogisticRegression

import neurosite as ns
from neurosite.execution import executor
from neurosite.execution.tasks import FoldTask
from neurosite.results import directory
from neurosite.results.run import RUN_FORMAT


@pytest.fixture
def cohort():
    return make_small_cohort()


@pytest.fixture
def executed_tasks(monkeypatch):
    """The model name of each fold task that is executed."""
    names, run = [], FoldTask.run
    monkeypatch.setattr(
        FoldTask, "run", lambda task, data: names.append(task.name) or run(task, data)
    )
    return names


def evaluate(cohort, out, models="log-ridge", **options):
    return ns.evaluate(
        cohort, models, **{"folds": 3, "jobs": 1, "baseline": False} | options, out=out
    )


@pytest.mark.slow
def test_evaluate_extends_with_models_and_repeats(cohort, tmp_path, executed_tasks):
    evaluate(cohort, tmp_path, permutations=9)
    evaluate(cohort, tmp_path)
    assert executed_tasks == ["log-ridge"] * 3
    assert list(evaluate(cohort, tmp_path, "svm").metrics) == ["log-ridge", "svm"]
    extended = evaluate(cohort, tmp_path, ["log-ridge", "svm"], repeats=2)
    assert sorted(executed_tasks) == ["log-ridge"] * 6 + ["svm"] * 6
    fresh = evaluate(cohort, None, ["log-ridge", "svm"], repeats=2)
    pd.testing.assert_frame_equal(extended.predictions, fresh.predictions)
    loaded = ns.load_result(tmp_path)
    pd.testing.assert_frame_equal(loaded.predictions, fresh.predictions)
    assert loaded.metrics == extended.metrics
    assert loaded.metrics["log-ridge"]["permutation"]["count"] == 9


def change_one_scan(cohort):
    scans = read_time_series(cohort)
    scans[5] = scans[5][1:]
    return replace_time_series(cohort, scans)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (change_one_scan, {}, "other data"),
        (lambda c: assign_subject_columns(c, label=1 - c.labels), {}, "other data"),
        (lambda c: assign_subject_columns(c, age=c.people["age"] + 1), {}, "other data"),
        (lambda c: c, {"seed": 1}, "another `seed`"),
        (lambda c: c, {"folds": 4}, "other folds"),
        (lambda c: c, {"cv": "leave-site-out"}, "another `cv`"),
        (lambda c: c, {"settings": {"penalty": 2}}, r"other settings \(penalty=auto\)"),
        (lambda c: c, {"harmonize": "combat"}, "other settings"),
        (lambda c: c, {"tune": {"penalty": [1, 2]}}, "other settings"),
    ],
)
def test_evaluate_refuses_results_of_other_run(cohort, tmp_path, change, options, message):
    cohort = replace_time_series(cohort, read_time_series(cohort))
    evaluate(cohort, tmp_path)
    before = (tmp_path / "predictions.csv").read_bytes()
    with pytest.raises(ns.NeurositeError, match=f"{message}.*overwrite=True"):
        evaluate(change(cohort), tmp_path, **options)
    assert (tmp_path / "predictions.csv").read_bytes() == before
    replaced = evaluate(change(cohort), tmp_path, overwrite=True, **options)
    pd.testing.assert_frame_equal(
        replaced.predictions, evaluate(change(cohort), None, **options).predictions
    )


@pytest.mark.slow
def test_resume_with_equal_int_and_float_setting(cohort, tmp_path, executed_tasks):
    evaluate(cohort, tmp_path, settings={"penalty": 1.0})
    evaluate(cohort, tmp_path, settings={"penalty": 1})
    assert len(executed_tasks) == 3


def test_evaluate_keeps_foreign_files(cohort, tmp_path):
    (tmp_path / "predictions.csv").write_text("mine")
    with pytest.raises(ns.NeurositeError, match="something else"):
        evaluate(cohort, tmp_path)
    assert (tmp_path / "predictions.csv").read_text() == "mine"


def zero_tensor_data(content):
    header = 8 + int.from_bytes(content[:8], "little")
    return content[:header] + bytes(len(content) - header)


@pytest.mark.slow
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content, other: content[:-9],
        lambda content, other: zero_tensor_data(content),
        lambda content, other: content.replace(b'training_size\\": 3', b'training_size\\": 9'),
        lambda content, other: other,
    ],
    ids=["cut short", "zeroed", "header changed", "another task's file"],
)
def test_resume_recomputes_corrupt_task(cohort, tmp_path, executed_tasks, corrupt, caplog):
    first = evaluate(cohort, tmp_path)
    keys = first.run.models["log-ridge"].tasks.values()
    path, other, _ = (tmp_path / f"tasks/{key}.safetensors" for key in keys)
    path.write_bytes(corrupt(path.read_bytes(), other.read_bytes()))
    pd.testing.assert_frame_equal(evaluate(cohort, tmp_path).predictions, first.predictions)
    assert len(executed_tasks) == 4
    assert f"{path} is damaged" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("file", directory.RESULT_FILES)
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda content: content[: content.rindex(b"\n", 0, -1) + 1],
        lambda content: content[:-3],
        lambda content: content.replace(b"1", b"2", 1),
    ],
    ids=["last line lost", "last number cut", "one digit changed"],
)
def test_resume_rewrites_corrupt_result_file(cohort, tmp_path, executed_tasks, file, corrupt):
    first, path = evaluate(cohort, tmp_path), tmp_path / file
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ns.NeurositeError, match=f"{file}.*changed or cut short"):
        ns.load_result(tmp_path)
    evaluate(cohort, tmp_path)
    pd.testing.assert_frame_equal(ns.load_result(tmp_path).predictions, first.predictions)
    assert len(executed_tasks) == 3


def test_load_result_with_crlf(cohort, tmp_path):
    first, path = evaluate(cohort, tmp_path), tmp_path / "predictions.csv"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    pd.testing.assert_frame_equal(ns.load_result(tmp_path).predictions, first.predictions)


@pytest.mark.slow
def test_tuned_models_with_different_folds_share_no_task(cohort, tmp_path, executed_tasks):
    grid = {"penalty": [0.01, 1, 100]}
    models = {str(folds): ns.Tuned("log-ridge", grid, folds=folds) for folds in (2, 5)}
    evaluate(cohort, tmp_path, models)
    assert sorted(executed_tasks) == ["2"] * 3 + ["5"] * 3
    with pytest.raises(ns.NeurositeError, match="tuning_folds=2"):
        evaluate(cohort, tmp_path, {"2": models["5"]})


class FailsOnce(LogisticRegression):
    failed = False

    def fit(self, X, y):
        if not FailsOnce.failed:
            FailsOnce.failed = True
            raise RuntimeError("bad luck")
        return super().fit(X, y)


@pytest.mark.slow
def test_failed_task_excludes_model_and_keeps_others(cohort, tmp_path, executed_tasks):
    with pytest.raises(ns.NeurositeError, match=r"1 task failed.*FailsOnce.*fold 0.*bad luck"):
        evaluate(cohort, tmp_path, ["log-ridge", FailsOnce()])
    partial = ns.load_result(tmp_path)
    assert (list(partial.metrics), partial.run["incomplete_models"]) == (
        ["log-ridge"],
        ["FailsOnce"],
    )
    assert set(partial.predictions["model"]) == {"log-ridge"}
    assert evaluate(cohort, tmp_path, ["log-ridge", FailsOnce()]).run["status"] == "complete"
    assert len(executed_tasks) == 7


@pytest.mark.slow
def test_resume_after_full_disk(cohort, tmp_path, monkeypatch, executed_tasks):
    write = Path.write_bytes

    def write_until_full(path, content):
        if len(list(tmp_path.glob("tasks/*.safetensors"))) == 2:
            write(path, content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(ns.NeurositeError, match=r"Cannot write .*No space left"):
            evaluate(cohort, tmp_path)
    assert not list(tmp_path.rglob("*.part"))
    with pytest.raises(ns.NeurositeError, match="has not finished"):
        ns.load_result(tmp_path)
    evaluate(cohort, tmp_path)
    assert len(executed_tasks) == 4


@pytest.mark.slow
def test_interrupted_extension_keeps_results(cohort, tmp_path, monkeypatch):
    first = evaluate(cohort, tmp_path)

    def interrupt(task, data):
        raise KeyboardInterrupt

    monkeypatch.setattr(FoldTask, "run", interrupt)
    with pytest.raises(KeyboardInterrupt):
        evaluate(cohort, tmp_path, "svm")
    assert ns.load_result(tmp_path).metrics == first.metrics


def test_evaluate_refuses_locked_directory(cohort, tmp_path):
    with directory.lock_directory(tmp_path), pytest.raises(ns.NeurositeError, match="Another run"):
        evaluate(cohort, tmp_path)


def test_load_result_refuses_newer_format(cohort, tmp_path):
    record = dict(evaluate(cohort, tmp_path).run) | {"neurosite_format": RUN_FORMAT + 1}
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(ns.NeurositeError, match="newer neurosite"):
        ns.load_result(tmp_path)


def test_evaluate_refuses_job_over_memory_limit(cohort, monkeypatch, executed_tasks):
    monkeypatch.setenv("NEUROSITE_MEMORY_GB", "0.3")
    with pytest.raises(ns.NeurositeError, match=r"Running sae on 48 participants.* 0\.\d+ GB"):
        evaluate(cohort, None, ["log-ridge", "sae"])
    with pytest.raises(ns.NeurositeError, match=r"5,000 participants.*about \d+\.\d+ GB"):
        ns.evaluate(ns.simulate(people=5000, regions=1000))
    assert executed_tasks == []


@pytest.mark.slow
def test_predictions_do_not_depend_on_jobs(cohort):
    models = [make_fast_model(name) for name in ("log-ridge", "msainn", "sae", "random-forest")]
    serial, parallel = (evaluate(cohort, None, models, jobs=jobs) for jobs in (1, 2))
    for model in models:
        assert get_probabilities(serial, model.name).to_numpy() == pytest.approx(
            get_probabilities(parallel, model.name).to_numpy(), abs=1e-6
        )


@pytest.mark.slow
def test_seed_determines_network_predictions(cohort):
    splits = evaluate(cohort, None).splits
    first, repeated, other = (
        get_probabilities(
            ns.evaluate(cohort, make_fast_model("sae"), splits=splits, seed=seed, jobs=1), "sae"
        )
        for seed in (0, 0, 1)
    )
    assert first.equals(repeated)
    assert (first - other).abs().min() > 0


@pytest.mark.slow
def test_leaking_worker_is_replaced_without_warning(cohort, monkeypatch, tmp_path, recwarn):
    class LeakingClassifier(LogisticRegression):
        def fit(self, X, y):
            (tmp_path / str(os.getpid())).touch()
            vars(os).setdefault("leaked", []).append(b"x" * 320_000_000)  # outlives the task
            time.sleep(1.1)  # the pool measures a worker's memory at most once a second
            return super().fit(X, y)

    monkeypatch.setattr(executor, "resolve_core_count", lambda jobs: 2)
    result = evaluate(cohort, None, {"leaking": LeakingClassifier()}, folds=5)
    assert len(list(tmp_path.iterdir())) > 2
    assert len(result.predictions) == len(cohort.people)
    assert not [warning for warning in recwarn if "worker" in str(warning.message)]
