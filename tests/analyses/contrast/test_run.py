"""`contrast`: its output directory, page and errors."""

from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from helpers import (
    assign_subject_columns,
    make_small_cohort,
    read_time_series,
    replace_time_series,
    run_cli_subprocess,
    write_cohort,
)

import neurosite as ns

REGIONS = [f"7Networks_LH_{name}_{n}" for name in ("Vis", "Default") for n in range(1, 7)]
REGIONS += ["=1+1", "NA"]


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort(people=72, effect=1.5)


@pytest.mark.slow
def test_contrast_command_writes_tables_maps_and_page(cohort, tmp_path):
    data, out = write_cohort(cohort, tmp_path / "data"), tmp_path / "data/contrast"
    voxels = np.kron(
        np.arange(1, 15, dtype=np.int16).reshape(7, 2, 1), np.ones((2, 4, 4), np.int16)
    )
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([4, 4, 4, 1])), tmp_path / "atlas.nii.gz")
    (tmp_path / "networks.csv").write_text("network\n" + "<b>One\n" * 7 + "Two\n" * 7)
    options = "--atlas", tmp_path / "atlas.nii.gz", "--networks", tmp_path / "networks.csv"
    process = run_cli_subprocess("contrast", data, "--out", out, "--permutations", 199, *options)
    assert process.returncode == 0, process.stderr
    header = "view,region_a,region_b,effect,t,p,p_fdr,p_fwe,"
    assert (out / "edges.csv").read_text().startswith(header)
    result, page = ns.load_contrast(out), (out / "report.html").read_text()
    assert len(result.edges) == 91
    assert "with site, age and motion as nuisance" in page
    assert "<b>One" not in page
    assert {path.stem for path in out.glob("figures/*")} >= {"circle_data", "networks_data"}
    image = nibabel.load(out / "maps/effect_data.nii.gz").get_fdata()
    assert np.allclose(image, result.regions["effect"].to_numpy()[voxels - 1])
    reloaded = ns.load_cohort(data)
    assert (len(reloaded), reloaded.exclusions) == (72, ())


@pytest.mark.slow
def test_load_contrast_with_special_names_and_two_views(cohort, tmp_path):
    series = read_time_series(cohort)
    two_views = replace_time_series(
        cohort, series, [s[:, :5] for s in series], regions={"view0": REGIONS}
    )
    result = ns.contrast(two_views, permutations=99, out=tmp_path)
    assert result.regions["network"].value_counts().to_dict() == {
        "Vis": 6, "Default": 6, "": 5, "No network": 2,
    }  # fmt: skip
    stored = ns.load_contrast(tmp_path)
    for name in ("edges", "regions", "networks", "components"):
        pd.testing.assert_frame_equal(
            getattr(stored, name), getattr(result, name), check_dtype=False
        )
    assert ",=1+1" not in (tmp_path / "edges.csv").read_text()
    page = ns.write_report(tmp_path).read_text()
    network_section = page.partition("<h2>Brain networks</h2>")[2].partition("</section>")[0]
    assert ("view0" in network_section, "view1" in network_section) == (True, False)


def test_contrast_report_without_significant_results(tmp_path):
    result = ns.contrast(make_small_cohort(effect=0, sites=1), permutations=99, edge_threshold=9)
    page = ns.write_report(result, tmp_path).read_text()
    assert "No edge or component was significant" in page
    assert "<img" not in page
    assert "Higgins" not in page


@pytest.mark.slow
def test_contrast_protects_other_files(cohort, tmp_path):
    for _ in range(2):
        ns.contrast(cohort, permutations=99, out=tmp_path / "a")
    with pytest.raises(ns.NeurositeError, match="holds other results"):
        ns.contrast(cohort, permutations=99, seed=1, out=tmp_path / "a")
    with pytest.raises(ns.NeurositeError, match="from something else"):
        ns.evaluate(cohort, out=tmp_path / "a")
    ns.contrast(cohort, permutations=99, seed=1, out=tmp_path / "a", overwrite=True)
    (tmp_path / "a/edges.csv").write_text("view\n")
    with pytest.raises(ns.NeurositeError, match=r"edges\.csv .*changed or cut short"):
        ns.load_contrast(tmp_path / "a")

    (table := tmp_path / "networks.csv").write_text("network\n" + "A\nB\n" * 7)
    with pytest.raises(ns.NeurositeError, match="is an input"):
        ns.contrast(cohort, networks=table, out=tmp_path, overwrite=True)


@pytest.mark.slow
def test_contrast_command_with_continuous_target(cohort, tmp_path):
    data, out = write_cohort(cohort, tmp_path / "data"), tmp_path / "out"
    process = run_cli_subprocess("contrast", data, "--target", "age", "--out", out, "--no-report")
    assert "Adjusted for site and motion. Effect sizes are partial r." in process.stdout
    assert "a linear model of age, with site and motion" in ns.write_report(out).read_text()


def test_contrast_with_sex_as_outcome(cohort):
    by_sex = assign_subject_columns(cohort, label=cohort.people["sex"].astype(int))
    with pytest.raises(ns.NeurositeError, match="follows exactly from site, age, sex and motion"):
        ns.contrast(by_sex)
    named = replace(by_sex, target=replace(cohort.target, classes=("F", "M")))
    assert list(ns.contrast(named, permutations=19).design.nuisance) == ["age", "motion"]
    table = pd.DataFrame({"Gender": np.where(by_sex.labels, "M", "F")})
    options = {"label_column": "Gender", "positive": "M", "class_names": "girls,boys"}
    renamed = ns.cohort_from_arrays(read_time_series(cohort), table, **options)
    assert ns.contrast(renamed, permutations=19).design.nuisance == {}


def test_contrast_refuses_invalid_design_or_options(cohort):
    for changed, options, message in [
        (
            assign_subject_columns(cohort, site=cohort.labels.astype(str)),
            {},
            "constant within each site",
        ),
        (assign_subject_columns(cohort.take(range(6)), site="a", label=[0, 1] * 3), {}, "too few"),
        (cohort, {"permutations": 5}, "19 to"),
        (cohort, {"edge_threshold": 0.001}, "not a p-value"),
        (cohort, {"connectome": "granger"}, "choose from"),
    ]:
        with pytest.raises(ns.NeurositeError, match=message):
            ns.contrast(changed, **options)


def test_contrast_excludes_subject_without_scan(cohort, tmp_path):
    views = [write_cohort(cohort, tmp_path / name) for name in ("first", "second")]
    (views[1] / "sub-002.tsv").unlink()
    incomplete = ns.load_cohort(views, keep_incomplete=True)
    result = ns.contrast(incomplete, permutations=19)
    assert [exclusion.subject for exclusion in result.design.exclusions] == ["sub-002"]
    assert result.edges["t"].notna().all()
    assert len(ns.connectomes(incomplete)) == 71


@pytest.mark.slow
@pytest.mark.parametrize("outcome", [{"target": "score"}, {"classes": "0,1,2"}], ids=str)
def test_evaluate_network_importance_for_other_targets(cohort, tmp_path, outcome):
    label = cohort.labels * (1 + np.arange(72) // 3 % 2)
    table = pd.DataFrame({"score": cohort.labels + np.linspace(0, 0.5, 72), "group": label})
    source = ns.cohort_from_arrays(read_time_series(cohort), table, regions=REGIONS, **outcome)
    result = ns.evaluate(source, folds=3, permutations=19, out=tmp_path / "run")
    assert ("p_fwe" in result.importance("log-ridge")) == ("target" in outcome)
    assert (
        "Mean importance within and between brain networks" in ns.write_report(result).read_text()
    )
    read_options = {"target": "label"} if "target" in outcome else {}
    reloaded = ns.load_cohort(ns.export(source, tmp_path / "all.npz"), **read_options)
    assert reloaded.classes == source.classes
    assert np.allclose(reloaded.labels, source.labels)
