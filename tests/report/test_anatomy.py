"""Tests of maps, region coordinates and region names."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from testing.pages import AFFINE, REGION_COUNT, REGION_VALUES, write_atlas

from neurosite.report import tables
from neurosite.report.anatomy import read_anatomy
from neurosite.report.outputs import format_file_stem


@pytest.fixture
def view(tmp_path):
    return {
        "name": "tiny",
        "kind": "series",
        "preprocessing": {},
        "regions": [str(value) for value in REGION_VALUES],
        "region_values": list(REGION_VALUES),
        "region_names": None,
        "atlas": str(write_atlas(tmp_path / "tiny_roi_atlas.nii.gz")),
    }


@pytest.mark.slow
@pytest.mark.parametrize("model", ["<b>x</b>", "$x$"])
def test_map_and_table_match_region_importance(full_report, result, model):
    ((name, importance),) = result.interpretation["models"][model]["importance"].items()
    image = nibabel.load(full_report / f"maps/{format_file_stem('importance', model, name)}.nii.gz")
    expected = np.zeros((REGION_COUNT, 4, 4))
    expected[:, 1:3, 1:3] = np.array(importance["mean"])[:, None, None]
    np.testing.assert_allclose(image.get_fdata(), expected, rtol=1e-6)
    np.testing.assert_array_equal(image.affine, AFFINE)

    table = pd.read_csv(full_report / f"tables/{format_file_stem('regions', model, name)}.csv")
    assert table["importance"].is_monotonic_decreasing
    np.testing.assert_allclose(table.sort_values("region")["importance"], importance["mean"])


@pytest.mark.slow
def test_leading_edges_names_both_regions(result):
    (view,) = result.run["cohort"]["views"]
    table = tables.leading_edges(result, "<b>x</b>", view["name"], read_anatomy(view))
    edges = tables.stored_importance(result, "<b>x</b>", view["name"])["edges"]
    for end in ("first", "second"):
        assert list(table[f"{end}_name"]) == [view["region_names"][edge[end]] for edge in edges]


def test_read_anatomy_coordinates_in_millimeters(view):
    coordinates = read_anatomy(view).regions[["x", "y", "z"]].to_numpy()
    np.testing.assert_allclose(
        coordinates, [[35 - 10 * row, -35, 5] for row in range(REGION_COUNT)]
    )


def test_read_anatomy_names_by_aal_overlap_on_other_grid(view, tmp_path):
    # Unlike in the view's atlas, x increases with the index, and the last regions are cropped.
    affine = np.array([[10.0, 0, 0, -15], [0, 10, 0, -40], [0, 0, 10, 0], [0, 0, 0, 1]])
    labels = np.full((6, 2, 2), 2001, dtype=np.int16)
    labels[3:] = 2002
    labels[5, 0, 0] = 2001
    nibabel.Nifti1Image(labels, affine).to_filename(tmp_path / "aal_roi_atlas.nii.gz")
    (tmp_path / "aal_labels.csv").write_text("# a comment\n2001,Left\n2002,Right\n")

    anatomy = read_anatomy(view)
    assert list(anatomy.regions["name"]) == ["Right"] * 3 + ["Left"] * 3 + [""] * 2
    assert list(anatomy.regions["overlap"][:2]) == [0.75, 1]
    assert (anatomy.labels[0], anatomy.labels[-1]) == ("Right (30)", "40")
    named_anatomy = read_anatomy(view | {"region_names": list("abcdefgh")})
    assert list(named_anatomy.regions["name"]) == list("abcdefgh")


def test_read_anatomy_region_absent_from_image(view):
    anatomy = read_anatomy(view | {"region_values": [99, *REGION_VALUES[1:]]})
    assert list(anatomy.regions["x"].isna()) == [True] + [False] * 7
    assert not anatomy.image(np.ones(REGION_COUNT)).get_fdata()[0].any()


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(path.read_bytes()[:60]),
        lambda path: nibabel.Nifti1Image(np.ones((4, 4, 4)), AFFINE).to_filename(path),
        lambda path: nibabel.Nifti1Image(np.ones((4, 4, 4, 2)), AFFINE).to_filename(path),
    ],
    ids=["missing", "truncated", "another atlas", "4-D"],
)
def test_read_anatomy_reports_unusable_image(view, tmp_path, corrupt):
    corrupt(tmp_path / "tiny_roi_atlas.nii.gz")
    anatomy = read_anatomy(view)
    assert view["atlas"] in anatomy.problem
    assert anatomy.labels == view["regions"]
