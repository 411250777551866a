"""Commands refuse an unusable `--out` before they store anything."""

import pytest
from helpers import assign_subject_columns, make_small_cohort, write_cohort

import neurosite as ns

OPTIONS = {"folds": 2, "jobs": 1, "baseline": False, "unseen_sites": False}


@pytest.mark.parametrize(
    "arguments", ["demo", "evaluate data", "contrast data", "validate model data", "compare a b"]
)
def test_foreign_report_is_refused_before_inputs_are_read(command, tmp_path, arguments):
    (tmp_path / "report.html").write_text("mine")
    error, _ = command(*arguments.split(), "--out", tmp_path, "--overwrite")
    assert "holds report.html from something else" in error
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_foreign_report_is_kept_with_no_report(command, tmp_path):
    data, out = write_cohort(make_small_cohort(regions=6), tmp_path / "data"), tmp_path / "out"
    out.mkdir()
    (out / "report.html").write_text("mine")
    status, _ = command("contrast", data, "--permutations", 19, "--out", out, "--no-report")
    assert status == 0
    assert (out / "report.html").read_text() == "mine"


def test_overwrite_with_pseudonyms_deletes_other_models(tmp_path):
    cohort = make_small_cohort(regions=6)
    for prefix, model in [("identified", "svm"), ("pseudonym", "log-ridge")]:
        renamed = assign_subject_columns(
            cohort, subject=[f"{prefix}{i:02}" for i in range(len(cohort))]
        )
        result = ns.evaluate(renamed, model, out=tmp_path, overwrite=True, **OPTIONS)
    assert list(result.run.models) == ["log-ridge"]
    contents = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"pseudonym" in content for content in contents)
    assert not any(b"identified" in content or b'"svm"' in content for content in contents)
