"""Columns of scans that are not regions, and headers with duplicate names."""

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
    prepare_path,
    to_cell_array,
    write_subject_table,
    write_values,
)

import neurosite as ns

pytestmark = in_empty_directory
DUPLICATE_NAMES = [*REGION_NAMES[:-1], REGION_NAMES[0]]


def add_signal(index):
    """Return a subject's series after a further column, which is not the regions' mean."""
    return np.c_[make_series(index + 500, len(make_series(index)), 2)[:, 0], make_series(index)]


def write_extra_signal(name):
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(f"d/{subject}.tsv", add_signal(index), [name, *REGION_NAMES])


def write_leading_delimiter(delimiter="\t", values=make_series, header="", count=SUBJECT_COUNT):
    write_subject_table()
    for index, subject in enumerate(IDS):
        lines = (delimiter.join(f"{value:.6f}" for value in row) for row in values(index))
        prefix = delimiter * (index < count)
        prepare_path(f"d/{subject}.1D").write_text(
            header + "".join(f"{prefix}{line}\n" for line in lines)
        )


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"delimiter": ","},
        {"values": make_matrix},
        {"count": 12},
        {"header": "\t".join(["Background", *REGION_NAMES]) + "\n", "count": 0},
        {"header": "\t".join(REGION_NAMES) + "\n"},
        {"header": "\t" + "\t".join(REGION_NAMES) + "\n"},
    ],
)
def test_leading_delimiter_adds_no_region(settings):
    write_leading_delimiter(**settings)
    assert_read()


def test_blank_first_column_with_region_count():
    write_leading_delimiter()
    assert ns.load_cohort("d", region_count=REGION_COUNT + 1).region_counts == (REGION_COUNT + 1,)


@pytest.mark.parametrize(
    "name", ["GlobSig", "Background", "global_mean", "WM", "a_comp_cor_00", "rot_x_derivative1"]
)
def test_non_region_by_name(name):
    write_extra_signal(name)
    assert assert_read().manifest.get_columns("not a region") == [name]
    assert ns.load_cohort("d", columns="1-13").views[0].regions[0] == name


@pytest.mark.parametrize("form", ["matrix", "rows", "npz"])
def test_non_region_by_name_in_other_formats(form):
    write_subject_table()
    names = ["csf", *REGION_NAMES]
    for index, subject in enumerate(IDS):
        frame = pd.DataFrame(add_signal(index), columns=names)
        if form == "npz":
            np.savez(f"d/{subject}.npz", series=frame, regions=names)
        else:
            (frame.corr() if form == "matrix" else frame.T).to_csv(f"d/{subject}.csv")
    assert_read()


def test_non_regions_keeps_network_abbreviations():
    write_subject_table()
    names = ["WM", "DMN", "FPN", "SAL", "VIS", "SMN", "DAN", "VAN", "LIM", "AUD", "CON", "GS"]
    for index, subject in enumerate(IDS):
        write_values(f"d/{subject}.csv", make_series(index), names)
    assert_read()


def test_background_without_a_signal():
    write_subject_table()
    for index, subject in enumerate(IDS):
        np.savez(
            f"d/{subject}.npz", series=make_series(index), regions=["Background", *REGION_NAMES]
        )
    assert list(assert_read().views[0].regions) == REGION_NAMES


@pytest.mark.parametrize("header", [None, ["Total", *REGION_NAMES]])
def test_non_region_mean_column(header):
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(
            f"d/{subject}.csv",
            np.c_[make_series(index).mean(axis=1), make_series(index)].round(4),
            header,
        )
    assert_read()


def write_conn_covariate():
    write_subject_table()
    coordinates = [np.full((1, 3), np.nan), *np.ones((REGION_COUNT, 1, 3))]
    for index in range(SUBJECT_COUNT):
        variables = {"data": add_signal(index).T[:, :, None], "names": ["pulse", *REGION_NAMES]}
        variables = {name: to_cell_array(items) for name, items in variables.items()}
        path = f"d/ROI_Subject{index + 1:03}_Condition001.mat"
        savemat(path, variables | {"xyz": to_cell_array(coordinates)})


def test_non_region_conn_covariate():
    write_conn_covariate()
    assert_read()


@pytest.mark.slow
@pytest.mark.parametrize(
    "write_cohort",
    [write_leading_delimiter, write_conn_covariate, lambda: write_extra_signal("GlobSig")],
)
def test_predict_keeps_trained_non_region(write_cohort):
    """Version 0.3.0 read these columns as regions, as `region_count` still does."""
    write_cohort()
    cohort = ns.load_cohort("d", region_count=REGION_COUNT + 1)
    assert cohort.region_counts == (REGION_COUNT + 1,)
    model = ns.train(cohort, jobs=1)
    expected = model.predict(cohort)["probability"]
    np.testing.assert_allclose(model.predict("d")["probability"], expected)
    with pytest.raises(ns.NeurositeError, match="region"):
        model.predict(ns.load_cohort("d"))


def test_predict_with_non_region_and_missing_region():
    """The file has as many signals as the model has regions."""
    write_extra_signal("Background")
    write_values("d/01.tsv", add_signal(0)[:, :-1], ["Background", *REGION_NAMES[:-1]])
    model = ns.train(ns.load_cohort("d"), jobs=1)
    single, batch = (model.predict(data)["probability"][0] for data in ("d/01.tsv", "d"))
    assert single == pytest.approx(batch)


@pytest.mark.parametrize("names", [DUPLICATE_NAMES, REGION_NAMES[:6] * 2])
def test_duplicate_names_keep_the_header(names):
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(f"d/{subject}.tsv", make_series(index, 60), names)
    regions = assert_read(expected=make_expected_matrices(IDS, 60)).views[0].regions
    assert (regions[0], regions[-1]) == (names[0], f"{names[-1]} (2)")
    write_values("d/07.tsv", make_series(6, 60)[:, 1:], names[1:])
    assert_refused("07.tsv.*several regions are named")


def test_read_vector_refuses_sqrt_2_scaling():
    write_subject_table()
    scale = np.where(np.eye(REGION_COUNT), 1, np.sqrt(2))
    vectors = [
        (make_matrix(index) * scale)[np.tril_indices(REGION_COUNT)]
        for index in range(SUBJECT_COUNT)
    ]
    np.savez("d/vectors.npz", vectors=vectors, ids=IDS)
    assert_refused(r"sqrt\(2\)")
