"""Inputs that are easily misread, or wrongly refused."""

import json

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel import cifti2
from scipy.io import savemat
from testing.cases import (
    IDS,
    LOWER,
    REGION_COUNT,
    REGION_NAMES,
    SUBJECT_COUNT,
    UPPER,
    assert_read,
    assert_refused,
    in_empty_directory,
    make_expected_matrices,
    make_matrix,
    make_series,
    make_subject_table,
    prepare_path,
    to_cell_array,
    to_fisher_z,
    write_scans,
    write_subject_table,
    write_values,
)

pytestmark = in_empty_directory


# Orientation and kind of values


def test_read_named_regions_dropped_by_masker():
    """All scans have 60 volumes; some lack the last region, which is then missing."""
    write_subject_table()
    expected = make_expected_matrices(IDS, 60)
    for index, subject in enumerate(IDS):
        region_count = REGION_COUNT - (index % 3 == 0)
        write_values(
            f"d/{subject}.csv",
            make_series(index, 60)[:, :region_count],
            REGION_NAMES[:region_count],
        )
        expected[subject][:, region_count:] = np.nan
    assert_read(expected=expected)


def test_read_refuses_unnamed_dropped_regions():
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(
            f"d/{subject}.txt", make_series(index, 60)[:, : REGION_COUNT - (index % 3 == 0)]
        )
    assert_refused("region")


def test_read_ignores_time_column():
    write_subject_table()
    for index, subject in enumerate(IDS):
        series = make_series(index)
        write_values(
            f"d/{subject}.csv",
            np.c_[series, 2.0 * np.arange(len(series))],
            [*REGION_NAMES, "seconds"],
        )
    assert_read()


def test_read_transposed_series_with_time_header():
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(
            f"d/{subject}.csv", make_series(index, 40).T, [f"timepoint_{t}" for t in range(40)]
        )
    assert_read(expected=make_expected_matrices(IDS, 40))


def test_read_refuses_correlations_among_fisher_z():
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(
            f"d/{subject}.txt",
            make_matrix(index) if index == 3 else to_fisher_z(make_matrix(index), 0),
        )
    assert_refused("Fisher")


def test_read_refuses_z_statistics():
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(f"d/{subject}.txt", to_fisher_z(make_matrix(index), 0) * 8)
    assert_refused("Fisher")


def test_read_refuses_asymmetric_matrices():
    write_subject_table()
    for index, subject in enumerate(IDS):
        values = make_series(index, REGION_COUNT) / 5 * (1 - np.eye(REGION_COUNT))
        write_values(f"d/{subject}_connectivity_matrix.txt", values)
    assert_refused("symmetric", orientation="time-by-region")


def test_read_lower_triangle_with_blank_cells():
    write_subject_table()
    for index, subject in enumerate(IDS):
        values = np.where(np.tri(REGION_COUNT, k=-1), make_matrix(index), np.nan)
        pd.DataFrame(values).to_csv(prepare_path(f"d/{subject}.csv"), index=False, header=False)
    assert_read()


def test_read_edge_lists():
    write_subject_table()
    for index, subject in enumerate(IDS):
        rows = pd.DataFrame({"i": UPPER[0], "j": UPPER[1], "r": make_matrix(index)[UPPER]})
        rows.sort_values("r").to_csv(
            prepare_path(f"d/{subject}.txt"), sep="\t", index=False, header=False
        )
    assert_read()


def test_read_stack_of_lower_triangle_vectors():
    """The lower triangle by rows, as nilearn writes it. No other order gives valid matrices."""
    write_subject_table()
    np.savez(
        "d/features.npz", a=[make_matrix(index)[LOWER] for index in range(SUBJECT_COUNT)], ids=IDS
    )
    assert_read(data="d/features.npz")


def test_read_wide_table_of_named_edges():
    write_subject_table()
    columns = [f"{i}throw_{j}thcolumn" for i, j in zip(*UPPER, strict=True)]
    rows = [make_matrix(index)[UPPER] for index in range(SUBJECT_COUNT)]
    pd.DataFrame(rows, pd.Index(IDS, name="participant_id"), columns).to_csv("d/edges.csv")
    assert_read(data="d/edges.csv")


# Subject IDs


def test_read_id_beside_scan_number():
    ids = list(range(1, SUBJECT_COUNT + 1))
    write_subject_table(ids)
    for index, subject in enumerate(ids):
        write_values(
            f"d/scan{subject % SUBJECT_COUNT + 1:03}_sub{subject}.csv",
            make_series(index),
            REGION_NAMES,
        )
    assert_read(expected=make_expected_matrices(ids))


def test_read_stack_with_unconventional_id_variable():
    write_subject_table()
    order = np.roll(np.arange(SUBJECT_COUNT), 2)
    np.savez("d/all.npz", fc=[make_matrix(p) for p in order], subject_list=np.array(IDS)[order])
    assert_read(data="d/all.npz")


def test_read_bids_labels_without_punctuation():
    ids = [f"{index:03}_S_{4000 + index}" for index in range(SUBJECT_COUNT)]
    write_subject_table(ids)
    write_scans("d/sub-{}_task-rest_atlas-x_timeseries.tsv", [i.replace("_", "") for i in ids])
    assert_read(expected=make_expected_matrices(ids))


def test_read_bids_label_with_plus():
    ids = [f"sub-{subject}" + "+b" * (subject == "07") for subject in IDS]
    write_subject_table(ids)
    write_scans("d/{0}/func/{0}_task-rest_atlas-x_timeseries.tsv", ids)
    assert_read(expected=make_expected_matrices(ids))


def test_read_refuses_mixed_tasks():
    write_subject_table()
    for index, subject in enumerate(IDS):
        task = "rest" if index < 14 else "nback"
        write_values(
            f"d/sub-{subject}_task-{task}_atlas-x_timeseries.tsv", make_series(index), REGION_NAMES
        )
    assert_refused("task")


def test_where_selects_visit():
    """Only the chosen visit's row and scan count, so a later change of diagnosis does not."""
    first, second = (
        make_subject_table(session="1"),
        make_subject_table(session="2").assign(group="patient"),
    )
    pd.concat([first, second]).to_csv(prepare_path("d/participants.csv"), index=False)
    for index, subject in enumerate(IDS):
        for session in (1, 2):
            name = f"d/sub-{subject}_ses-{session}_task-rest_atlas-x_timeseries.tsv"
            write_values(name, make_series(index + 100 * (session - 1)), REGION_NAMES)
    assert_read(where=["session=1"])


# The table


def test_read_refuses_abide_codes_without_evidence():
    """Without evidence that the table is ABIDE's, DX_GROUP 1 is not assumed to be autism."""
    rows = {"sub_id": IDS, "site_id": ["Site_1"] * 10 + ["Site_2"] * 10, "dx_group": [1, 2] * 10}
    pd.DataFrame(rows).to_csv(prepare_path("d/participants.csv"), index=False)
    write_scans("d/{}.csv")
    assert_refused("positive")


def test_read_keeps_numbered_sites_outside_abide():
    test_read_refuses_abide_codes_without_evidence()
    cohort = assert_read(positive="2")
    assert len(set(cohort.sites)) == 2


def test_read_skips_hidden_sheet():
    with pd.ExcelWriter(prepare_path("d/participants.xlsx")) as book:
        make_subject_table().assign(group=["patient", "control"] * 10).to_excel(
            book, sheet_name="old", index=False
        )
        make_subject_table().to_excel(book, sheet_name="final", index=False)
        book.book.active = 1
        book.sheets["old"].sheet_state = "hidden"
    write_scans("d/{}.csv")
    assert_read()


def test_positive_with_several_codes():
    make_subject_table().assign(group=[0, 1, 0, 2] * 5).to_csv(
        prepare_path("d/participants.csv"), index=False
    )
    write_scans("d/{}.csv")
    assert_read(positive="1,2", negative="0")


def test_where_leaves_two_labels():
    rows = make_subject_table([*IDS, "21", "22"]).assign(group=[0, 1] * 10 + [2, 3])
    rows.to_csv(prepare_path("d/participants.csv"), index=False)
    write_scans("d/{}.csv", list(rows.subject))
    assert_read(where=["group=0,1"])


def test_read_bids_age_in_months():
    make_subject_table(age=120).rename(columns={"subject": "participant_id"}).to_csv(
        prepare_path("d/participants.tsv"), sep="\t", index=False
    )
    prepare_path("d/participants.json").write_text(json.dumps({"age": {"Units": "month"}}))
    write_scans("d/sub-{}_task-rest_atlas-x_timeseries.tsv")
    cohort = assert_read()
    assert np.allclose(cohort.people["age"], 10)


def test_read_compressed_table_and_scans():
    make_subject_table().to_csv(prepare_path("d/participants.tsv.gz"), sep="\t", index=False)
    write_scans("d/sub-{}_task-rest_atlas-x_timeseries.tsv.gz")
    assert_read()


# Pipelines


def test_read_xcpd_seg_and_atlas_entities():
    write_subject_table()
    for index, subject in enumerate(IDS):
        atlas = ("seg" if index < 10 else "atlas") + "-Gordon"
        name = f"d/sub-{subject}_task-rest_space-MNI152NLin6Asym_{atlas}_stat-mean_timeseries.tsv"
        write_values(name, make_series(index), REGION_NAMES)
    assert_read()


def test_xcpd_multiverse_layout():
    write_subject_table()
    tag, expected = "_hash-ab12cd34", {}
    for index, subject in enumerate(IDS):
        prefix, series = f"d/sub-{subject}/func/sub-{subject}{tag}_task-rest", make_series(index)
        censored = np.arange(len(series)) % 6 == 0
        write_values(
            f"{prefix}_atlas-Gordon_stat-mean_timeseries.tsv",
            series,
            [n + tag for n in REGION_NAMES],
        )
        write_values(
            f"{prefix}_outliers.tsv", censored.astype(int), ["framewise_displacement" + tag]
        )
        expected[subject] = np.corrcoef(series[~censored].T)
    assert_read(expected=expected)


def test_giga_connectome_strategy_with_a_dot():
    write_subject_table()
    for index, subject in enumerate(IDS):
        prefix, suffix = (
            f"d/sub-{subject}/func/sub-{subject}_task-rest",
            "desc-denoiseScrubbing.5_timeseries",
        )
        write_values(
            f"{prefix}_seg-Schaefer_{suffix}.tsv",
            make_series(index),
            list(map(str, range(REGION_COUNT))),
        )
        prepare_path(f"{prefix}_{suffix}.json").write_text(
            json.dumps({"MeanFramewiseDisplacement": 0.1})
        )
    assert_read(max_fd=0.5)


def test_cifti_parcel_series():
    write_subject_table()
    models = [
        cifti2.BrainModelAxis.from_surface([n], 20, "CortexLeft") for n in range(REGION_COUNT)
    ]
    parcels = cifti2.ParcelsAxis.from_brain_models(list(zip(REGION_NAMES, models, strict=True)))
    for index, subject in enumerate(IDS):
        series = make_series(index).astype("f4")
        image = cifti2.Cifti2Image(series, (cifti2.SeriesAxis(0, 0.8, len(series)), parcels))
        image.to_filename(
            prepare_path(f"d/sub-{subject}_task-rest_atlas-Gordon_timeseries.ptseries.nii")
        )
    cohort = assert_read()
    assert list(cohort.views[0].regions) == REGION_NAMES


def test_conn_first_level_results():
    """Z is Fisher's z. `names` are its rows, and `names2` its columns, which may be more."""
    write_subject_table()
    for index in range(SUBJECT_COUNT):
        wide = np.c_[to_fisher_z(make_matrix(index), np.nan), np.full(REGION_COUNT, 0.1)]
        content = {
            "Z": wide,
            "names": to_cell_array(REGION_NAMES),
            "names2": to_cell_array([*REGION_NAMES, "Grey Matter"]),
        }
        savemat(
            prepare_path(f"d/resultsROI_Subject{index + 1:03}_Condition001.mat"),
            content | {"DOF": 55.0},
        )
    assert_read()


def test_conn_region_series():
    write_subject_table()
    for index in range(SUBJECT_COUNT):
        series = to_cell_array([column[:, None] for column in make_series(index).T])
        content = {"data": series, "d1data": series, "names": to_cell_array(REGION_NAMES)}
        savemat(prepare_path(f"d/ROI_Subject{index + 1:03}_Condition001.mat"), content)
    assert_read()


def test_matlab_struct():
    write_subject_table()
    stack = np.dstack([make_matrix(index) for index in range(SUBJECT_COUNT)])
    savemat("d/all.mat", {"study": {"fc": stack, "ids": to_cell_array(IDS)}})
    assert_read(data="d/all.mat")


def write_images(space, labels):
    write_subject_table()
    atlas = np.arange(REGION_COUNT).repeat(4).reshape(4, 4, 3)
    nib.save(nib.Nifti1Image(labels[atlas], np.eye(4)), "tpl-MNI152NLin2009cAsym_dseg.nii.gz")
    for index, subject in enumerate(IDS):
        image = nib.Nifti1Image(make_series(index).T[atlas].astype("f4"), np.eye(4))
        nib.save(
            image,
            prepare_path(f"d/sub-{subject}_task-rest_space-{space}_desc-denoised_bold.nii.gz"),
        )
    return {"atlas": "tpl-MNI152NLin2009cAsym_dseg.nii.gz"}


def test_read_refuses_images_outside_atlas_space():
    assert_refused("space", **write_images("T1w", np.arange(1, REGION_COUNT + 1, dtype="i2")))


def test_read_atlas_with_scaled_labels():
    assert_read(
        **write_images("MNI152NLin2009cAsym", np.arange(1, REGION_COUNT + 1, dtype="f4") * 0.99977)
    )
