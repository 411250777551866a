"""Matrices and edge vectors, in one file per subject and in stacks."""

import h5py
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from nilearn.connectome import sym_matrix_to_vec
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

import neurosite as ns

pytestmark = in_empty_directory
MATRICES = np.array([make_matrix(index) for index in range(SUBJECT_COUNT)])
SHUFFLED = np.random.default_rng(0).permutation(SUBJECT_COUNT)
PACKINGS = {
    "lower": lambda m: m[LOWER],
    "upper": lambda m: m[UPPER],
    "upper z": lambda m: np.arctanh(m[UPPER]),
    "upper with diagonal": lambda m: m[np.triu_indices(REGION_COUNT)],
    "nilearn": sym_matrix_to_vec,
    "whole": np.ravel,
}
SAVERS = {
    "{}.npy": np.save,
    "{}.txt": np.savetxt,
    "{}_row.csv": lambda path, vector: np.savetxt(path, [vector], delimiter=","),
    "{}_series.csv": lambda path, vector: pd.Series(vector).to_csv(path),
    "{}_column.csv": lambda path, vector: pd.Series(vector).to_csv(path, index=False),
    "{}.mat": lambda path, vector: savemat(path, {"fc": vector, "tr": 2.0}),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("name", SAVERS)
def test_read_vector_per_subject(packing, name):
    write_subject_table()
    for subject, values in zip(IDS, MATRICES, strict=True):
        SAVERS[name](prepare_path("d/" + name.format(subject)), PACKINGS[packing](values))
    assert_read()


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize(
    "name", ["all.npy", "all.npz", "all.mat", "bare.csv", "ids.csv", "named.csv", "turned.csv"]
)
def test_read_subjects_by_edges(packing, name):
    write_subject_table()
    rows, path = np.array([PACKINGS[packing](values) for values in MATRICES]), f"d/{name}"
    frame = pd.DataFrame(rows, pd.Index(IDS, name="subject")).iloc[SHUFFLED]
    {
        "all.npy": lambda: np.save(path, rows),
        "all.npz": lambda: np.savez(path, X=frame, y=SHUFFLED % 2, names=list(frame.index)),
        "all.mat": lambda: savemat(path, {"X": frame.to_numpy().T, "subjID": SHUFFLED + 1}),
        "bare.csv": lambda: np.savetxt(path, rows, delimiter=","),
        "ids.csv": lambda: frame.to_csv(path),
        "named.csv": lambda: frame.add_prefix("V").assign(age=30, scanner="GE").to_csv(path),
        "turned.csv": lambda: frame.add_prefix("e").rename(index="sub-{}".format).T.to_csv(path),
    }[name]()
    assert_read()


def test_infer_packing_with_weak_edges():
    write_subject_table()
    weak = {subject: make_matrix(2 * index, 2000) for index, subject in enumerate(IDS)}
    np.save("d/all.npy", [values[UPPER] for values in weak.values()])
    assert_read(expected=weak, matrix_values="correlation", **assert_refused("which order")[1])


@pytest.mark.parametrize("form", ["{}--{}", "{}_{}", "{}.{}", "{} to {}"])
@pytest.mark.parametrize(("triangle", "has_lobes"), [(LOWER, 1), (UPPER, 1), (UPPER, 0)])
def test_read_wide_table_with_metadata(form, triangle, has_lobes):
    names = [
        f"Lobe_{name}" if index % 2 * has_lobes else name for index, name in enumerate(REGION_NAMES)
    ]
    columns = [form.format(names[i], names[j]) for i, j in zip(*triangle, strict=True)]
    edges = pd.DataFrame([values[triangle] for values in MATRICES], columns=columns)
    make_subject_table(age=30, bmi=21.5).join(edges).to_csv(
        prepare_path("d/edges.csv"), index=False
    )
    cohort = assert_read("d/edges.csv")
    assert list(cohort.views[0].regions) == names
    assert set(cohort.people["age"]) == {30}


@pytest.mark.parametrize("endpoints", [REGION_NAMES, range(1, REGION_COUNT + 1)])
@pytest.mark.parametrize(
    "pairs", [UPPER, LOWER, tuple(np.indices((REGION_COUNT, REGION_COUNT)).reshape(2, -1))]
)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"index": False, "sep": ";", "decimal": ","},
        {"index": False, "header": False, "sep": " "},
    ],
)
def test_read_edge_list(endpoints, pairs, settings):
    write_subject_table()
    for subject, values in zip(IDS, MATRICES, strict=True):
        first, second = np.array(endpoints)[list(pairs)]
        pd.DataFrame({"from": first, "to": second, "r": values[pairs]}).to_csv(
            f"d/{subject}.csv", **settings
        )
    assert_read()


def test_read_edge_list_with_title_rows():
    write_subject_table()
    for subject, values in zip(IDS, MATRICES, strict=True):
        frame = pd.DataFrame({"p": 0.05, "r": values[UPPER], "i": UPPER[0], "j": UPPER[1]})
        prepare_path(f"d/{subject}.csv").write_text(
            "Edges,,,\n,,,\n" + frame.to_csv(index=False) + ",,,\n"
        )
    assert_read()


def test_read_scan_refuses_measures_table():
    make_subject_table().join(
        pd.DataFrame(make_series(0, SUBJECT_COUNT), columns=REGION_NAMES)
    ).to_csv(prepare_path("d/volumes.csv"))
    assert_refused("lists several participants", labels="optional")


def test_read_edge_list_refuses_threshold():
    write_subject_table()
    for subject, values in zip(IDS, MATRICES, strict=True):
        np.savetxt(f"d/{subject}.txt", np.c_[*UPPER, values[UPPER]][values[UPPER] > 0])
    assert_refused("without a threshold")


@pytest.mark.parametrize("k", [-1, 0])
@pytest.mark.parametrize("transform", [np.asarray, np.transpose])
@pytest.mark.parametrize(("header", "index"), [(False, False), (True, False), (True, True)])
def test_read_matrix_with_blank_triangle(k, transform, header, index):
    write_subject_table()
    for subject, values in zip(IDS, MATRICES, strict=True):
        triangle = pd.DataFrame(
            transform(np.where(np.tri(REGION_COUNT, k=k), values, np.nan)),
            REGION_NAMES,
            REGION_NAMES,
        )
        triangle.to_csv(f"d/{subject}.csv", header=header, index=index)
    assert_read()


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda m: to_fisher_z(m, 0) * 3, "z statistics"),
        (lambda m: m * 100, "neither correlations nor Fisher z"),
        (lambda m: m * 60 / 59, "covariance"),
        (lambda m: m + np.tri(REGION_COUNT, k=-1) / 20, "not a symmetric"),
    ],
)
def test_read_matrix_refuses_other_measures(transform, cause):
    write_subject_table()
    np.save("d/all.npy", [transform(values) for values in MATRICES])
    assert_refused(cause)


def test_read_matrix_refuses_directed_edges():
    write_subject_table()
    for index, subject in enumerate(IDS):
        pd.DataFrame(make_series(index, REGION_COUNT) / 5, REGION_NAMES, REGION_NAMES).to_csv(
            f"d/{subject}.csv"
        )
    assert_refused("not a symmetric", orientation="time-by-region")


def test_read_stack_with_labels():
    np.savez(prepare_path("d/all.npz"), X=MATRICES, labels=[0, 1] * 10, ids=IDS)
    assert_read()


def test_matrix_values_fisher_z_refuses_correlations():
    write_subject_table()
    np.save(
        "d/all.npy", [m if index == 7 else to_fisher_z(m, 0) for index, m in enumerate(MATRICES)]
    )
    assert_refused("Fisher z", matrix_values="fisher-z")


def test_read_matrix_with_intraregional_diagonal():
    write_subject_table()
    for subject, values in zip(IDS, MATRICES, strict=True):
        name = (
            f"d/sub-{subject}_task-rest_seg-x_meas-PearsonCorrelation_desc-denoiseSimple_relmat.tsv"
        )
        write_values(
            name, values - np.diag(np.linspace(0.4, 0.7, REGION_COUNT)), list(range(REGION_COUNT))
        )
    assert_read()


def test_read_matrix_from_cifti():
    write_subject_table()
    models = [
        cifti2.BrainModelAxis.from_surface([n], 20, "CortexLeft") for n in range(REGION_COUNT)
    ]
    parcels = cifti2.ParcelsAxis.from_brain_models(list(zip(REGION_NAMES, models, strict=True)))
    for subject, values in zip(IDS, MATRICES, strict=True):
        nib.save(
            cifti2.Cifti2Image(values, (parcels, parcels)),
            prepare_path(f"d/{subject}/rest.pconn.nii"),
        )
    assert list(assert_read().views[0].regions) == REGION_NAMES


@pytest.mark.parametrize("has_ids", [True, False])
def test_read_stack_per_site(has_ids):
    sites = np.array(["Site_1", "Site_2", "Site_2", "Site_10"] * 5)
    write_subject_table(site=sites)
    for site in set(sites):
        ids = {"subjects": np.array(IDS)[sites == site]} if has_ids else {}
        np.savez(f"d/{site}_fc.npz", fc=MATRICES[sites == site], **ids)
    assert_read()


def test_read_stack_per_group_without_table():
    for index, group in enumerate(["controls", "patients"]):
        savemat(
            prepare_path(f"d/{group}.mat"),
            {"fc": np.dstack(MATRICES[index::2]), "ids": to_cell_array(IDS[index::2])},
        )
    assert_read()


def test_read_stack_with_ambiguous_numeric_ids():
    write_subject_table()
    np.savez("d/all.npz", fc=MATRICES[SHUFFLED], order=SHUFFLED + 1)
    assert_read(**assert_refused("whether the list 'order'")[0])


def test_read_stack_with_unmatched_ids():
    write_subject_table()
    np.savez("d/all.npz", fc=MATRICES[SHUFFLED], files=[f"{IDS[p]}_ts.csv" for p in SHUFFLED])
    assert_refused("whether the list 'files'")


def test_read_stack_from_struct_array():
    write_subject_table()
    study = np.array(
        [(IDS[p], make_series(p), 2.0) for p in SHUFFLED], [(n, object) for n in ("id", "ts", "tr")]
    )
    savemat("d/all.mat", {"study": study}, do_compression=True)
    assert_read()


def test_read_stack_from_struct_fields():
    write_subject_table()
    savemat(
        "d/all.mat", {"data": {f"sub{IDS[p]}": {"ts": make_series(p), "tr": 2.0} for p in SHUFFLED}}
    )
    assert_read()


def test_read_stack_with_conditions():
    write_subject_table()
    conditions = [
        to_cell_array([make_series(index + first) for index in range(SUBJECT_COUNT)])
        for first in (100, 0)
    ]
    savemat("d/all.mat", {"data": np.concatenate(conditions).T})
    _, second, all_conditions = assert_refused("participants and conditions")
    assert_read(**second)
    assert len(ns.load_cohort("d", cache=False, **all_conditions).views[0].scans[0].read()) == 2


def test_read_stack_from_matlab_7_3():
    """MATLAB reverses the axes, and stores text as 16-bit codes and cells as references."""
    write_subject_table()
    with h5py.File("d/all.mat", "w", userblock_size=512) as file:
        ids, series = np.empty((2, SUBJECT_COUNT, 1), h5py.ref_dtype)
        for row, index in enumerate(SHUFFLED):
            text = file.create_dataset(
                f"#refs#/i{row}", data=[[ord(c)] for c in IDS[index]], dtype="u2"
            )
            text.attrs["MATLAB_class"] = np.bytes_("char")
            ids[row], series[row] = (
                text.ref,
                file.create_dataset(f"#refs#/s{row}", data=make_series(index).T).ref,
            )
        file["study/ids"], file["study/ts"] = ids, series
    with open("d/all.mat", "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_read()


class TestConn:
    def test_group_file(self):
        write_subject_table()
        z = np.dstack([to_fisher_z(values, np.nan) for values in MATRICES])
        savemat(
            "d/resultsROI_Condition001.mat",
            {"Z": z, "names": to_cell_array(REGION_NAMES), "names2": to_cell_array(REGION_NAMES)},
        )
        assert_read()

    def write_series(self, condition):
        names = ["Grey Matter", "CSF", *REGION_NAMES, "Effect of rest"]
        for index in range(SUBJECT_COUNT):
            series = np.r_[make_series(index), make_series(index + 50)]
            data = [series[:, :1], series[:, :5], *series.T[:, :, None], series[:, :2]]
            weights = (np.arange(len(series)) < len(series) / 2) == (condition == 1)
            content = {
                "data": to_cell_array(data),
                "names": to_cell_array(names),
                "conditionweights": to_cell_array([1.0 * weights[:, None]]),
            }
            savemat(
                prepare_path(f"d/ROI_Subject{index + 1:03}_Condition00{condition}.mat"), content
            )

    def test_conditions_and_confounds(self):
        write_subject_table()
        self.write_series(1)
        self.write_series(2)
        assert_read(**assert_refused("differ in condition")[0])

    def test_subject_numbers_mismatch_table(self):
        write_subject_table(list(range(3, SUBJECT_COUNT + 3)))
        self.write_series(1)
        assert_refused("CONN numbers participants")


def test_load_cohort_skips_stack_among_scans():
    write_scans("d/{}.csv")
    np.savez("d/export.npz", fc=MATRICES, subjects=IDS)
    assert ns.load_cohort("d", labels="optional", cache=False).subjects.tolist() == IDS
    write_subject_table()
    assert_read()


@pytest.mark.parametrize("extra", [{}, {"windows": np.ones((5, REGION_COUNT, REGION_COUNT))}])
def test_read_scan_with_shape_of_stack(extra):
    """Twenty volumes of ten regions could be twenty subjects' edges between five regions."""
    write_subject_table(site="NYU")
    truth = {
        subject: np.corrcoef(make_series(index, SUBJECT_COUNT, 10).T)
        for index, subject in enumerate(IDS)
    }
    for index, subject in enumerate(IDS):
        np.savez(
            prepare_path(f"d/NYU/{subject}.npz"), x=make_series(index, SUBJECT_COUNT, 10), **extra
        )
    assert_read(expected=truth, orientation="time-by-region")


def test_read_stack_refuses_runs_without_ids():
    for index, subject in enumerate(IDS):
        np.save(prepare_path(f"d/{subject}.npy"), [make_series(index), make_series(index + 5)])
    assert_refused("one participant's runs", labels="optional")
