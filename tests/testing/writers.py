"""Write one small cohort in the format of each pipeline, and in generic formats.

`SERIES_FORMATS[name](directory, study)` and `MATRIX_FORMATS[name](directory, study)` write the
scans and the table, and return the DATA to read. No option is needed to read any of them.
"""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import savemat


@dataclass
class Study:
    table: pd.DataFrame  # participant_id, diagnosis, site, age, sex
    series: list  # (volumes, regions), in the table's order

    @property
    def ids(self):
        return self.table["participant_id"].tolist()

    @property
    def scans(self):
        return zip(self.ids, self.series, strict=True)

    @property
    def matrices(self):
        return [np.corrcoef(series.T) for series in self.series]

    @property
    def region_names(self):
        return [f"LH_Area_{index + 1}" for index in range(self.series[0].shape[1])]


def make_study(subject_count=8, region_count=6, volume_count=20, seed=0):
    """Simulate scans of varying length. Regions 1 and 2 correlate; 3 and 4 only in autism."""
    rng = np.random.default_rng(seed)
    series = [
        rng.normal(size=(volume_count + 2 * (subject % 5), region_count))
        for subject in range(subject_count)
    ]
    for subject, scan in enumerate(series):
        scan[:, 1] += 3 * scan[:, 0]
        scan[:, 3] += subject % 2 * scan[:, 2]
    table = pd.DataFrame(
        {
            "participant_id": [str(50001 + subject) for subject in range(subject_count)],
            "diagnosis": [("control", "autism")[subject % 2] for subject in range(subject_count)],
            "site": [("North", "South")[subject // 2 % 2] for subject in range(subject_count)],
            "age": rng.uniform(8, 40, subject_count).round(1),
            "sex": ["FMM"[subject % 3] for subject in range(subject_count)],
        }
    )
    return Study(table, [scan.round(6) for scan in series])


def ensure_parent(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_table(directory, study):
    study.table.to_csv(ensure_parent(directory / "participants.tsv"), sep="\t", index=False)
    return directory


def write_abide(
    directory, study, atlas="cc200", pipeline="cpac", strategy="filt_global", nilearn=False
):
    table = study.table
    file_ids = table["site"] + "_" + table["participant_id"].str.zfill(7)
    root = directory / "ABIDE_pcp" if nilearn else directory
    pd.DataFrame(
        {
            "SUB_ID": table["participant_id"],
            "SITE_ID": table["site"],
            "FILE_ID": file_ids,
            "DX_GROUP": table["diagnosis"].map({"autism": 1, "control": 2}),
            "AGE_AT_SCAN": table["age"],
            "SEX": table["sex"].map({"M": 1, "F": 2}),
            "FIQ": -9999,
        }
    ).to_csv(ensure_parent(root / "Phenotypic_V1_0b_preprocessed1.csv"))
    scans = f"{pipeline}/{strategy}" if nilearn else f"Outputs/{pipeline}/{strategy}/rois_{atlas}"
    for file_id, series in zip(file_ids, study.series, strict=True):
        header = "\t".join(f"#{index + 1}" for index in range(series.shape[1]))
        path = ensure_parent(root / scans / f"{file_id}_rois_{atlas}.1D")
        np.savetxt(path, series, "%.6f", "\t", header=header, comments="")
    return directory


def write_tsv(path, values, columns=None, **settings):
    frame = pd.DataFrame(values, columns=columns)
    frame.to_csv(ensure_parent(path), sep="\t", na_rep="n/a", **{"index": False, **settings})


def write_xcpd(directory, study, series=True):
    """Write XCP-D's output, with one censored volume and a mean FD of 0.25."""
    names = study.region_names
    for (subject, scan), matrix in zip(study.scans, study.matrices, strict=True):
        prefix = directory / f"sub-{subject}/ses-1/func/sub-{subject}_ses-1_task-rest"
        product = f"{prefix}_space-fsLR_seg-Tiny_stat"
        if series:
            padded = np.insert(scan, 3, 99, axis=0)
            write_tsv(Path(f"{product}-mean_timeseries.tsv"), padded, names)
        frame = pd.DataFrame(matrix, index=pd.Index(names, name="Node"), columns=names)
        write_tsv(Path(f"{product}-pearsoncorrelation_relmat.tsv"), frame, index=True)
        write_tsv(Path(f"{product}-coverage_bold.tsv"), np.ones((len(names), 1)))
        column = ["framewise_displacement"]
        flags = (np.arange(len(scan) + 1) == 3).astype(int)
        write_tsv(Path(f"{prefix}_outliers.tsv"), flags, column)
        write_tsv(Path(f"{prefix}_motion.tsv"), [np.nan] + [0.25] * len(scan), column)
    (directory / "dataset_description.json").write_text('{"GeneratedBy": [{"Name": "XCP-D"}]}')
    return write_table(directory, study)


def write_giga_connectome(directory, study):
    for (subject, scan), matrix in zip(study.scans, study.matrices, strict=True):
        func, prefix = directory / f"sub-{subject}/func", f"sub-{subject}_task-rest_run-01"
        write_tsv(func / f"{prefix}_seg-Tiny_desc-denoiseSimple_timeseries.tsv", scan)
        write_tsv(func / f"{prefix}_seg-Tiny_meas-Pearson_desc-denoiseSimple_relmat.tsv", matrix)
        record = json.dumps({"MeanFramewiseDisplacement": 0.25})
        (func / f"{prefix}_desc-denoiseSimple_timeseries.json").write_text(record)
    return write_table(directory, study)


def write_halfpipe(directory, study):
    for (subject, scan), matrix in zip(study.scans, study.matrices, strict=True):
        func = directory / f"derivatives/halfpipe/sub-{subject}/func/task-rest"
        prefix = f"sub-{subject}_task-rest_feature-corr_atlas-tiny"
        np.savetxt(ensure_parent(func / f"{prefix}_timeseries.tsv"), scan, "%.10f", "\t")
        np.savetxt(func / f"{prefix}_desc-correlation_matrix.tsv", matrix, "%.10f", "\t")
        func = directory / f"derivatives/fmriprep/sub-{subject}/func"
        write_tsv(
            func / f"sub-{subject}_task-rest_desc-confounds_timeseries.tsv",
            [[1, np.nan]] + [[1, 0.25]] * (len(scan) - 1),
            ["csf", "framewise_displacement"],
        )
    return write_table(directory, study)


def to_fisher_z(matrix):
    z = np.arctanh(matrix - np.eye(len(matrix)))
    np.fill_diagonal(z, np.inf)
    return z


def write_dpabi(
    directory, study, kinds=("Signals", "Correlation", "Correlation_FisherZ"), mat=True
):
    for (subject, scan), matrix in zip(study.scans, study.matrices, strict=True):
        arrays = {
            "Signals": scan,
            "Correlation": matrix,
            "Correlation_FisherZ": to_fisher_z(matrix),
        }
        for kind in kinds:
            path = ensure_parent(directory / "Results" / f"ROI{kind}_{subject}.txt")
            lines = ("".join(f"{value:25.16e}\t" for value in row) for row in arrays[kind])
            path.write_bytes(
                "".join(f"{line}\r\n" for line in lines).replace("inf", "Inf").encode()
            )
            if mat:
                savemat(path.with_suffix(".mat"), {f"ROI{kind}": arrays[kind]})
    return write_table(directory, study)


def make_subject_writer(name, save, transform=lambda series: series):
    """Return a writer of one file per subject. `name` has {} for the ID."""

    def write(directory, study):
        for subject, scan in study.scans:
            save(ensure_parent(directory / name.format(subject)), transform(scan))
        return write_table(directory, study)

    return write


def save_csv(path, values, **settings):
    pd.DataFrame(values).to_csv(path, **settings)


def save_named(path, values, **settings):
    names = [f"Area {index}" for index in range(values.shape[1])]
    pd.DataFrame(values, columns=names).to_csv(path, **settings)


def write_stack(directory, study, name, matrices=False):
    """Write all scans to one file. Series are padded with NaN to the same length."""
    max_length = max(map(len, study.series))
    padded = [
        np.pad(scan, ((0, max_length - len(scan)), (0, 0)), constant_values=np.nan)
        for scan in study.series
    ]
    stack, path = np.stack(study.matrices if matrices else padded), ensure_parent(directory / name)
    if path.suffix == ".npy":
        np.save(path, stack)
    elif path.suffix == ".npz":
        np.savez(path, data=stack[::-1], subjects=study.ids[::-1])
    else:
        savemat(path, {"data": np.moveaxis(stack, 0, 2)})
    write_table(directory, study)
    return path


def write_archive(directory, study):
    np.savez_compressed(ensure_parent(directory / "scans.npz"), **dict(study.scans))
    return write_table(directory, study)


def write_cell_array(directory, study):
    cells = np.empty(len(study.series), dtype=object)
    cells[:] = study.series
    savemat(
        ensure_parent(directory / "scans.mat"),
        {"scans": cells, "ids": np.array(study.ids, dtype=object)},
    )
    return write_table(directory, study)


def write_images(directory, study):
    """Write fMRIPrep's output, two voxels per region. Return the atlas, labelled 10, 20, ..."""
    import nibabel

    rng = np.random.default_rng(0)
    regions = study.series[0].shape[1]
    labels = np.repeat(10 * np.arange(1, regions + 1), 2).reshape(regions, 2, 1).astype(np.int16)
    nibabel.Nifti1Image(labels, np.eye(4)).to_filename(ensure_parent(directory / "tiny.nii.gz"))
    motion = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
    terms = ("", "_derivative1", "_power2", "_derivative1_power2")
    columns = ["csf", "white_matter", "cosine00", *(name + t for name in motion for t in terms)]
    for subject, scan in study.scans:
        func, prefix = directory / f"sub-{subject}/func", f"sub-{subject}_task-rest"
        voxels = scan.T[:, None, None, :] + np.array([-1, 1])[None, :, None, None]
        path = ensure_parent(func / f"{prefix}_space-MNI_desc-preproc_bold.nii.gz")
        nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(path)
        confounds = pd.DataFrame(rng.normal(size=(len(scan), len(columns))), columns=columns)
        confounds["csf"], confounds["framewise_displacement"] = scan[:, 0], 0.25
        write_tsv(func / f"{prefix}_desc-confounds_timeseries.tsv", confounds)
        (func / f"{prefix}_desc-confounds_timeseries.json").write_text("{}")
    write_table(directory, study)
    return directory / "tiny.nii.gz"


def compute_correlation(series):
    return np.corrcoef(series.T)


def clear_diagonal(matrix):
    return np.where(np.eye(len(matrix)), 0, matrix)


save_bare_csv = partial(save_csv, index=False, header=False)
SERIES_FORMATS = {
    "abide": write_abide,
    "nilearn": partial(write_abide, nilearn=True),
    "xcp-d": write_xcpd,
    "giga_connectome": write_giga_connectome,
    "halfpipe": write_halfpipe,
    "dpabi": write_dpabi,
    "dpabi-text": partial(write_dpabi, mat=False),
    "csv": make_subject_writer("{}.csv", save_bare_csv),
    "csv-transposed": make_subject_writer("sub-{}.csv", save_bare_csv, np.transpose),
    "csv-pandas": make_subject_writer("s{}_aal116.csv", save_csv),
    "csv-pandas-transposed": make_subject_writer("00{}.csv", save_csv, np.transpose),
    "csv-named": make_subject_writer("{}_ts.csv", partial(save_named, index=False)),
    "csv-semicolons": make_subject_writer("{}.csv", partial(save_named, sep=";", decimal=",")),
    "csv-quoted": make_subject_writer(
        "{}.csv", partial(save_named, quoting=1, index_label="volume")
    ),
    "txt": make_subject_writer("scans/{}/signals.txt", np.savetxt),
    "npy": make_subject_writer("{}.npy", np.save),
    "npy-transposed": make_subject_writer("sub-{}_timeseries.npy", np.save, np.transpose),
    "npz": make_subject_writer("{}.npz", lambda path, values: np.savez(path, x=values, tr=2.0)),
    "mat": make_subject_writer(
        "{}.mat", lambda path, values: savemat(path, {"x": values, "tr": 2.0})
    ),
    "npz-by-id": write_archive,
    "mat-cells": write_cell_array,
}
MATRIX_FORMATS = {
    "xcp-d": partial(write_xcpd, series=False),
    "dpabi": partial(write_dpabi, kinds=("Correlation", "Correlation_FisherZ")),
    "dpabi-z": partial(write_dpabi, kinds=("Correlation_FisherZ",), mat=False),
    "csv": make_subject_writer("{}.csv", save_bare_csv, compute_correlation),
    "csv-pandas": make_subject_writer("{}.csv", save_csv, compute_correlation),
    "zero-diagonal": make_subject_writer(
        "{}.npy", np.save, lambda s: clear_diagonal(compute_correlation(s))
    ),
    "triangle": make_subject_writer("{}.npy", np.save, lambda s: np.triu(compute_correlation(s))),
    "z": make_subject_writer(
        "{}.txt", np.savetxt, lambda s: clear_diagonal(to_fisher_z(compute_correlation(s)))
    ),
    "npy-stack": partial(write_stack, name="all.npy", matrices=True),
    "npz-stack": partial(write_stack, name="all.npz", matrices=True),
    "mat-stack": partial(write_stack, name="all.mat", matrices=True),
}


def read_all(cohort, view=0):
    """Return the concatenated runs of each subject."""
    return [np.concatenate(scan.read()) for scan in cohort.views[view].scans]


def assert_same_scans(cohort, expected, view=0):
    for actual, scan in zip(read_all(cohort, view), expected, strict=True):
        assert actual.shape == scan.shape
        np.testing.assert_allclose(actual, scan, atol=1e-9)
