"""The files of AFNI, C-PAC, xcpEngine, XCP-D, CONN and MATLAB, and the manifest of them."""

import gzip
import struct

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from testing.cases import (
    IDS,
    REGION_COUNT,
    REGION_NAMES,
    SUBJECT_COUNT,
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
    write_subject_table,
    write_values,
)

import neurosite as ns
from neurosite.cli import display

pytestmark = in_empty_directory
LABELS = [str(2001 + 10 * index) for index in range(REGION_COUNT)]
NUMBERS = list(range(1, SUBJECT_COUNT + 1))


def write_netcc(path, correlations, names):
    lines = [f"# {REGION_COUNT}  # Number of network ROIs", "# 2  # Number of netcc matrices"]
    lines += ["# WITH_ROI_LABELS", " \t".join(f"{name:>10}" for name in names)] if names else []
    lines.append(" \t".join(f"{label:>10}" for label in LABELS))
    for block, values in {"CC": correlations, "FZ": to_fisher_z(correlations, 4)}.items():
        lines += [f"# {block}", *("\t".join(f"{value:12.4f}" for value in row) for row in values)]
    prepare_path(path).write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize("has_labels", [False, True])
def test_discovery_prefers_netts_to_netcc(has_labels):
    write_subject_table()
    for index, subject in enumerate(IDS):
        series = make_series(index, 60).T
        values = np.c_[list(map(int, LABELS)), series] if has_labels else series
        formats = ["%d"] * has_labels + ["%.3e"] * 60
        np.savetxt(f"d/sub-{subject}_000.netts", values, formats, "\t")
        np.savetxt(prepare_path(f"d/sub-{subject}_000_INDIV/ROI_001.netts"), series[:1])
        write_netcc(f"d/sub-{subject}_000.netcc", make_matrix(index + 100), REGION_NAMES)
    view = assert_read(expected=make_expected_matrices(IDS, 60)).views[0]
    assert (view.kind, view.regions[0]) == ("series", LABELS[0] if has_labels else "1")


@pytest.mark.parametrize(
    ("names", "expected"),
    [(REGION_NAMES, REGION_NAMES), (None, LABELS), ([f"0{n}" for n in LABELS], LABELS)],
)
def test_netcc_labels(names, expected):
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_netcc(f"d/{subject}/corr_000.netcc", make_matrix(index), names)
    assert list(assert_read().views[0].regions) == expected
    path = prepare_path("d/03/corr_000.netcc")
    path.write_text("\n".join(path.read_text().splitlines()[:9]))
    assert_refused("03/corr_000.netcc.*damaged")


CPAC = "d/sub-{0}/ses-1/func/sub-{0}_ses-1_task-rest_run-1"
CPAC_SERIES = CPAC + "_atlas-AAL_reg-36Parameter_desc-Mean_timeseries.1D"
CPAC_COLUMNS = ["Framewise displacement Jenkinson", "Framewise displacement power"]


@pytest.mark.parametrize(
    ("series_path", "motion_path", "header"),
    [
        (CPAC_SERIES, CPAC + "_desc-FDPower_motion.1D", None),
        (CPAC_SERIES, CPAC + "_framewise-displacement-power.1D", None),
        (CPAC_SERIES, CPAC + "_motion.tsv", CPAC_COLUMNS),
        ("d/sub-{0}/fcon/aal/sub-{0}_aal_ts.1D", "d/sub-{0}/confound2/mc/sub-{0}_fd.1D", None),
        ("d/series/{0}.1D", "d/motion/FD_{0}.txt", ["FramewiseDisplacement"]),
        ("d/{0}/series.1D", "d/{0}/fd.csv", ["FD"]),
    ],
)
def test_displacement_file_gives_mean_fd(series_path, motion_path, header):
    write_subject_table()
    write_values(CPAC.format("01") + "_desc-FDJenkinson_motion.1D", np.full(60, 9.0))
    for index, subject in enumerate(IDS):
        np.savetxt(prepare_path(series_path.format(subject)), make_series(index), delimiter=",")
        values = np.full((60, len(header or [0])), 9.0)
        values[:, -1] = 0.1 + index / 100
        if index:
            write_values(motion_path.format(subject), values, header)
    cohort = assert_read()
    expected = [np.nan, *(0.1 + np.arange(1, SUBJECT_COUNT) / 100)]
    np.testing.assert_allclose(cohort.people["mean_fd"], expected)
    motion = {e.subject: e.path for e in cohort.manifest.files if e.role == "motion"}
    assert motion == {subject: prepare_path(motion_path.format(subject)) for subject in IDS[1:]}


def test_displacement_files_pair_with_their_runs():
    write_subject_table()
    for index, subject in enumerate(IDS):
        for run in (1, 2):
            write_values(f"d/{subject}/run-{run}/series.csv", make_series(index), REGION_NAMES)
            write_values(f"d/{subject}/run-{run}/fd.txt", np.full(60, run / 10))
    np.testing.assert_allclose(assert_read().people["mean_fd"], 0.15)


@pytest.mark.parametrize(
    "template", ["d/site{site}/{id}/{kind}.csv", "d/site{site}_{id}_{kind}.csv"]
)
def test_displacement_files_pair_by_id_and_not_by_site_number(template):
    write_subject_table(NUMBERS)
    for number in NUMBERS:
        names = {"site": 1 + (number == 1), "id": number}
        write_values(template.format(kind="series", **names), make_series(number - 1), REGION_NAMES)
        write_values(template.format(kind="fd", **names), np.full(60, number / 100))
    cohort = assert_read(expected=make_expected_matrices(NUMBERS))
    np.testing.assert_allclose(cohort.people["mean_fd"], cohort.subjects.astype(int) / 100)


def test_xcpengine_skips_other_outputs():
    write_subject_table()
    for index, subject in enumerate(IDS):
        prefix = f"d/sub-{subject}/fcon/aal/sub-{subject}_aal"
        np.savetxt(prepare_path(f"{prefix}_ts.1D"), make_series(index, 60))
        np.savetxt(f"{prefix}_network.txt", np.full(66, 0.5))
        write_values(
            f"d/sub-{subject}/roiquant/sub-{subject}_aal_mean.csv",
            make_series(index)[:1],
            REGION_NAMES,
        )
        np.savetxt(f"d/sub-{subject}/sub-{subject}_realignment.1D", make_series(index)[:, :6])
    cohort = assert_read(expected=make_expected_matrices(IDS, 60))
    assert cohort.views[0].preprocessing == {"pipeline": "xcpEngine", "atlas": "aal"}


@pytest.mark.slow
def test_xcpd_26_2_censors_by_denoising(capsys):
    write_subject_table()
    prepare_path("d/dataset_description.json").write_text("")
    truth, columns = {}, ["framewise_displacement", "censor_between", "denoising"]
    for index, subject in enumerate(IDS):
        series, prefix = make_series(index), f"d/sub-{subject}/func/sub-{subject}_task-rest"
        is_censored = np.isin(np.arange(len(series)), range(10, 20))
        has_motion = np.isin(np.arange(len(series)), [10, 13, 16, 19])
        flags = np.c_[has_motion, is_censored & ~has_motion, is_censored].astype(int)
        write_values(f"{prefix}_outliers.tsv", flags, columns)
        write_values(f"{prefix}_atlas-Gordon_stat-mean_timeseries.tsv", series, REGION_NAMES)
        truth[subject] = np.corrcoef(series[~is_censored].T)
        write_values(
            f"{prefix}_atlas-Gordon_stat-pearsoncorrelation_relmat.tsv",
            truth[subject],
            REGION_NAMES,
        )
        write_values(
            f"{prefix}_atlas-Gordon_stat-pearsonvariance_relmat.tsv",
            truth[subject] ** 2,
            REGION_NAMES,
        )
    cohort = assert_read(expected=truth)
    assert_read(expected=truth, glob="*_relmat.tsv")
    files = cohort.manifest.to_frame().set_index("subject").loc["03"]
    assert files["role"].tolist() == ["scan", "censoring"]
    assert files["value_kind"].tolist() == ["time series", ""]
    display.print_cohort(cohort)
    assert "scan (time series): 20\n  censoring: 20\n" in capsys.readouterr().out


def write_conn_group_file():
    stack = np.dstack([to_fisher_z(make_matrix(index), np.nan) for index in range(SUBJECT_COUNT)])
    variables = {
        "Z": stack,
        "names": to_cell_array(REGION_NAMES),
        "names2": to_cell_array(REGION_NAMES),
    }
    savemat(prepare_path("d/resultsROI_Condition001.mat"), variables)


def test_conn_group_file_with_sorted_table():
    write_conn_group_file()
    make_subject_table(NUMBERS).sort_values("group").to_csv("d/participants.csv", index=False)
    assert_read(expected=make_expected_matrices(NUMBERS))


def test_conn_group_file_with_other_ids():
    write_conn_group_file()
    write_subject_table(ids := [f"P{subject}" for subject in IDS])
    assert_refused("CONN numbers participants")
    assert_read(expected=make_expected_matrices(ids), id_variable="none")


@pytest.mark.parametrize("conditions", [(0,), (0, 1)])
def test_conn_condition000(conditions):
    write_subject_table()
    for index in range(SUBJECT_COUNT):
        for condition in conditions:
            series = make_series(index + 100 * (condition != conditions[-1]))
            variables = {
                "data": to_cell_array(series.T[:, :, None]),
                "names": to_cell_array(REGION_NAMES),
            }
            savemat(f"d/ROI_Subject{index + 1:03}_Condition{condition:03}.mat", variables)
    assert_read()


def pack_element(code, content):
    return struct.pack("<II", code, len(content)) + content + bytes(-len(content) % 8)


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_read_matlab_refuses_string_ids(version):
    write_subject_table()
    stack = np.stack([make_matrix(index) for index in range(SUBJECT_COUNT)])
    if version == "5":
        savemat("d/study.mat", {"fc": stack})
        texts = b"".join(pack_element(1, text) for text in (b"subjects", b"MCOS", b"string"))
        body = pack_element(6, struct.pack("<II", 17, 0)) + texts + pack_element(14, b"")
        with open("d/study.mat", "ab") as file:
            file.write(pack_element(14, body))
    else:
        with h5py.File("d/study.mat", "w", userblock_size=512) as file:
            file["fc"], file["subjects"] = stack, np.array([[0xDD000000, 2, 1, 1, 1, 1]], "u4")
            file["subjects"].attrs.update(MATLAB_class=np.bytes_("string"), MATLAB_object_decode=3)
        with open("d/study.mat", "r+b") as file:
            file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_read(**assert_refused("in subjects.*string.*cellstr")[0])


def test_read_text_refuses_bracketed_lists():
    write_subject_table()
    rows = [str(make_matrix(index).ravel().tolist()) for index in range(SUBJECT_COUNT)]
    pd.Series(rows).to_csv("d/connectomes.csv", index=False, header=False)
    assert_refused("square brackets", data="d/connectomes.csv")


@pytest.mark.parametrize("data", ["d", "d/edges.rda"])
def test_load_cohort_refuses_r_data_file(data):
    write_subject_table()
    prepare_path("d/edges.rda").write_bytes(gzip.compress(b"RDX3\nX\n"))
    with pytest.raises(ns.NeurositeError, match=r"such as R's, to \.csv"):
        ns.load_cohort(data)
