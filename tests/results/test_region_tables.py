import numpy as np
import pandas as pd
import pytest
from testing.atlas_writers import build_slab_labels, write_atlas, write_cifti_scans, write_scans
from testing.writers import make_study

import neurosite as ns
from neurosite.io.atlases import read_lookup_table
from neurosite.quality.summary import summarize_cohort
from neurosite.report.anatomy import read_anatomy

LABELS = build_slab_labels([4] * 6)
CRADDOCK_TABLE = """ROI number,AAL
1,"[""Angular_L"": 0.49][""Temporal_Mid_L"": 0.45]"
2,"[""None"": 0.76][""Thalamus_R"": 0.13]"
3,"[""None"": 1.00]"
4,"[""Vermis_3"": 1.00]"
5,"[""Insula_L"": 0.90]"
6,"[""Insula_R"": 0.80]"
"""
NAMES = ["Angular_L", "Thalamus_R", "", "Vermis_3", "Insula_L", "Insula_R"]


@pytest.mark.slow
def test_contrast_tables_have_names_overlaps_and_coordinates(tmp_path):
    atlas = write_atlas(tmp_path / "cc6_roi_atlas.nii.gz", LABELS)
    (tmp_path / "CC6_ROI_labels.csv").write_text(CRADDOCK_TABLE)
    cohort = ns.load_cohort(write_scans(tmp_path / "scans", make_study(40)), atlas=atlas)
    networks = pd.DataFrame({"network": ["Default", "", "", "", "Salience", "Salience"]})
    result = ns.contrast(cohort, networks=networks, permutations=99, out=tmp_path / "out")
    stored = ns.load_contrast(tmp_path / "out")
    pd.testing.assert_frame_equal(stored.regions, result.regions, check_dtype=False)
    assert stored.regions["name"].tolist() == NAMES
    assert stored.regions["network"][1:4].tolist() == ["Subcortex", "No network", "Cerebellum"]
    np.testing.assert_array_equal(stored.regions["overlap"], [0.49, 0.13, np.nan, 1, 0.9, 0.8])
    np.testing.assert_array_equal(stored.regions["x"], 7.5 + 20 * np.arange(6))
    columns = ["region_a", "region_b", "name_a", "overlap_a", "name_b", "overlap_b"]
    assert stored.edges.loc[0, columns].tolist() == ["1", "2", NAMES[0], 0.49, NAMES[1], 0.13]
    labels = read_anatomy(stored.design.cohort.views[0]).labels
    assert labels[:3] == ["Angular_L (1)", "near Thalamus_R (2)", "3"]


def test_read_lookup_table_named_after_atlas(tmp_path):
    image = write_atlas(tmp_path / "gordon2MNI.nii", build_slab_labels([4, 4]))
    table = tmp_path / "atlas-Gordon_dseg.tsv"
    table.write_text("index\tlabel\n1\tL_Default_1\n2\tL_SMhand_1\n")
    assert read_lookup_table(image) == {1: "L_Default_1", 2: "L_SMhand_1"}
    assert read_lookup_table(write_atlas(tmp_path / "other.nii", build_slab_labels([4, 4]))) == {}
    assert read_lookup_table(write_atlas(tmp_path / "gordon6MNI.nii", LABELS)) == {}


def test_read_anatomy_with_subcortical_voxels_in_cifti_header(tmp_path):
    voxels = {"THALAMUS_LEFT": LABELS == 5, "CEREBELLUM_LEFT": LABELS == 6}
    scans = write_cifti_scans(tmp_path / "scans", make_study(), voxels)
    atlas = write_atlas(tmp_path / "cortex.nii", build_slab_labels([4] * 4))
    (view,) = summarize_cohort(ns.load_cohort(scans, atlas=atlas)).views
    anatomy = read_anatomy(view)
    np.testing.assert_array_equal(anatomy.regions["x"], 7.5 + 20 * np.arange(6))
    np.testing.assert_array_equal(anatomy.image(range(1, 7)).get_fdata(), LABELS)
    next(scans.glob("50001.*")).unlink()
    assert read_anatomy(view).regions["x"].isna().tolist() == [False] * 4 + [True] * 2
