"""Inputs are never overwritten, outputs are never read, and batching changes no prediction."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from testing import writers
from testing.cases import (
    IDS,
    REGION_NAMES,
    assert_read,
    assert_refused,
    in_empty_directory,
    make_matrix,
    make_series,
    make_subject_table,
    prepare_path,
    to_fisher_z,
    write_scans,
    write_subject_table,
    write_values,
)

import neurosite as ns
from neurosite.cli import display

pytestmark = in_empty_directory


@pytest.fixture
def cohort(empty_directory):
    write_subject_table()
    write_scans("d/scans/{}.csv")
    return assert_read()


def evaluate(cohort, out, **options):
    return ns.evaluate(cohort, out=out, baseline=False, jobs=1, **{"folds": 2} | options)


@pytest.mark.parametrize(
    "out", ["m.model", "d/scans/03.csv", "d/scans/../participants.csv", "link/03.csv"]
)
def test_predict_and_save_refuse_to_overwrite_input(cohort, out):
    Path("link").symlink_to("d/scans")
    model = ns.train(cohort, jobs=1)
    model.save("m.model")
    before = Path(out).read_bytes()
    with pytest.raises(ns.NeurositeError, match="is an input"):
        ns.predict("m.model", "d", out=out, overwrite=True)
    if out != "m.model":
        with pytest.raises(ns.NeurositeError, match="is an input"):
            model.save(out, overwrite=True)
    assert Path(out).read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["splits.csv", "predictions.csv", "tables/participants.csv"])
def test_evaluate_refuses_to_overwrite_input(cohort, name):
    rows = make_subject_table(repeat=0, fold=np.arange(20) // 10)
    rows.to_csv(path := prepare_path(f"mine/{name}"), index=False)
    before = path.read_bytes()
    for input_cohort, splits in ((cohort, path), (ns.load_cohort("d", participants=path), None)):
        with pytest.raises(ns.NeurositeError, match="is an input"):
            evaluate(input_cohort, "mine", splits=splits, overwrite=True)
    assert path.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize("out", ["d", "d/scans", "d/results"])
def test_load_cohort_ignores_outputs(cohort, out):
    evaluate(cohort, out)
    write_values(f"{out}/tables/table_1.csv", make_series(0), REGION_NAMES)
    ns.train(cohort, jobs=1).predict("d", out="d/scans/predicted_01.csv")
    reloaded = assert_read()
    assert (reloaded.exclusions, reloaded.notes) == ((), cohort.notes)
    Path("d/participants.csv").unlink()
    assert ns.load_cohort("d", labels="optional").subjects.tolist() == IDS


@pytest.mark.slow
def test_evaluate_with_splits_without_leading_zeros(cohort):
    first = evaluate(cohort, "run")
    pd.read_csv("run/splits.csv").to_csv("saved.csv", index=False, sep=";")
    assert "01" not in Path("saved.csv").read_text()
    pd.testing.assert_frame_equal(
        evaluate(cohort, None, splits="saved.csv", folds=None).splits, first.splits
    )


def test_decisions_are_printed_and_recorded(cohort, capsys):
    evaluate(cohort, "run")
    recorded = json.loads(Path("run/run.json").read_text())["cohort"]["decisions"]
    by_topic = {decision["topic"]: decision for decision in recorded}
    assert by_topic["IDs"]["answer"].startswith("scans/01.csv is 01")
    assert by_topic["Values"]["evidence"] == "the columns are labelled with names of regions"
    display.print_cohort(cohort)
    printed = capsys.readouterr().out
    assert (
        printed.index("Volumes") < printed.index("scans/01.csv is 01") < printed.index("Excluded")
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda path, index: write_values(path, make_series(index, 60).T),
        lambda path, index: write_values(
            path, make_series(index)[:, index % 2 :], REGION_NAMES[index % 2 :]
        ),
        lambda path, index: write_values(path, to_fisher_z(make_matrix(index), 0)),
        lambda path, index: write_values(path, make_matrix(index) - np.eye(12)),
    ],
)
def test_predict_single_file_matches_batch(save):
    write_subject_table()
    for index, subject in enumerate(IDS):
        save(f"d/{subject}.csv", index)
    ns.train(ns.load_cohort("d", region_count=12), jobs=1).save("m.model")
    batch = ns.predict("m.model", "d")["probability"]
    individual = [
        ns.predict("m.model", f"d/{subject}.csv")["probability"][0] for subject in IDS[:2]
    ]
    np.testing.assert_allclose(individual, batch[:2], atol=1e-6)


@pytest.mark.parametrize("form", ["abide", "npy", "mat", "xcp-d", "images"])
def test_compute_fingerprint_refuses_oversized_scan(tmp_path, study, form):
    options = {}
    if form == "images":
        options["atlas"] = writers.write_images(tmp_path / "d", writers.make_study(volume_count=50))
    else:
        writers.SERIES_FORMATS[form](tmp_path / "d", study)
    scan = ns.load_cohort("d", **options).views[0].scans[0]
    path = Path(scan.name)
    with path.open("r+b") as file:
        file.truncate(20 << 30)  # sparse
    with pytest.raises(ns.NeurositeError, match=f"{path.name} has 21,474,836,480 bytes"):
        scan.compute_fingerprint()
    assert_refused("the limit is", **options)
