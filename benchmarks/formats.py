"""CPU time to read each input format, beside the plain library call on the same file.

usage: python benchmarks/formats.py [--abide2 DIRECTORY] [NAME_PATTERN]

With --abide2, a cold `evaluate` of those CIFTI files is also compared with `nibabel.load`, whose
time is extrapolated from a sample of the files.
"""

import argparse
import os
import re
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import measure
import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.cifti2 import BrainModelAxis, ParcelsAxis, SeriesAxis
from nilearn.maskers import NiftiLabelsMasker
from scipy.io import loadmat, savemat

import neurosite as ns
from neurosite.io.formats.registry import read_labeled_array, read_stack
from neurosite.io.formats.stacks.base import StackHints
from neurosite.io.region_means import extract_region_means

SUBJECT_COUNT, VOLUME_COUNT, REGION_COUNT, VERTEX_COUNT = 100, 200, 200, 32_492
REPEAT_COUNT, MIN_SECONDS, NIBABEL_SAMPLE_SIZE = 3, 0.03, 10
RNG = np.random.default_rng(0)
REGIONS = np.array([f"Region_{index}" for index in range(1, REGION_COUNT + 1)])
SUBJECTS = [f"sub-{index:03}" for index in range(SUBJECT_COUNT)]
SERIES = RNG.normal(size=(VOLUME_COUNT, REGION_COUNT)).round(6)
MATRIX = np.corrcoef(SERIES.T).round(6)
ROWS, COLUMNS = np.triu_indices(REGION_COUNT, 1)
EDGES = MATRIX[ROWS, COLUMNS]
EDGE_NAMES = [f"{REGIONS[i]}--{REGIONS[j]}" for i, j in zip(ROWS, COLUMNS, strict=True)]


def measure_cpu_seconds(call):
    """Return the lowest mean CPU time of a call, after one call that warms caches and imports."""
    call()
    means = []
    for _ in range(REPEAT_COUNT):
        start, call_count = time.process_time(), 0
        while (elapsed := time.process_time() - start) < MIN_SECONDS:
            call()
            call_count += 1
        means.append(elapsed / call_count)
    return min(means)


def read_subjects(path):
    return read_stack(path, None, StackHints(frozenset([SUBJECT_COUNT]))).scans


def load_npz(path):
    return dict(np.load(path))


def load_hdf5(path):
    with h5py.File(path) as file:
        return {name: file[name][()] for name in file}


def load_cifti(path):
    return np.asarray(nib.load(path).dataobj)


def save_hdf5(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        dataset = file.create_dataset("series", data=values.T, compression="gzip")
        dataset.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(116) + bytes(8) + b"\x00\x02IM")


def save_cifti(path):
    vertices = np.array_split(np.arange(VERTEX_COUNT), REGION_COUNT)
    models = [BrainModelAxis.from_surface(part, VERTEX_COUNT, "CortexLeft") for part in vertices]
    parcels = ParcelsAxis.from_brain_models(list(zip(REGIONS, models, strict=True)))
    axes = (SeriesAxis(0, 2, VOLUME_COUNT), parcels)
    nib.Cifti2Image(SERIES.astype(np.float32), axes).to_filename(path)


def save_image(path):
    labels = RNG.integers(0, REGION_COUNT + 1, (30, 36, 30)).astype(np.int16)
    nib.save(nib.Nifti1Image(labels, np.eye(4)), path.with_name("atlas.nii"))
    voxels = RNG.normal(size=(*labels.shape, 100)).astype(np.float32)
    nib.save(nib.Nifti1Image(voxels, np.eye(4)), path)


def save_export(path):
    scans = RNG.normal(size=(SUBJECT_COUNT, 50, REGION_COUNT))
    table = pd.DataFrame({"subject": SUBJECTS, "label": np.arange(SUBJECT_COUNT) % 2})
    ns.export(ns.cohort_from_arrays(scans, table, regions=REGIONS), path, cache=False)


def list_cases():
    """Return (name, file name, writer, our reader, library call's name, library call) tuples."""

    def describe_text(
        name, file_name, frame, reader=read_labeled_array, quoting=0, header=True, **dialect
    ):
        write = partial(frame.to_csv, index=False, quoting=quoting, header=header, **dialect)
        read = partial(pd.read_csv, sep=dialect.get("sep", ","), header=0 if header else None)
        read = partial(read, decimal=dialect.get("decimal", "."))
        return name, file_name, write, reader, "pandas.read_csv", read

    def describe_numbers(name, file_name, values, fmt="%.6f", delimiter=" ", newline="\n"):
        write = partial(np.savetxt, X=values, fmt=fmt, delimiter=delimiter, newline=newline)
        read = partial(np.loadtxt, delimiter="," if delimiter == "," else None)
        return name, file_name, write, read_labeled_array, "numpy.loadtxt", read

    def describe_arrays(name, file_name, write, reader=read_labeled_array):
        library = {
            ".npy": ("numpy.load", np.load),
            ".npz": ("numpy.load", load_npz),
            ".mat": ("h5py", load_hdf5) if "7.3" in name else ("scipy.io.loadmat", loadmat),
            ".nii": ("nibabel.load", load_cifti),
            ".parquet": ("pandas.read_parquet", pd.read_parquet),
            ".csv": ("pandas.read_csv", pd.read_csv),
        }
        return name, file_name, write, reader, *library[Path(file_name).suffix]

    def read_image(path):
        return extract_region_means(path, [path.with_name("atlas.nii")])

    def mask_image(path):
        return NiftiLabelsMasker(path.with_name("atlas.nii"), standardize=None).fit_transform(path)

    series = pd.DataFrame(SERIES, columns=REGIONS)
    numbered = np.c_[ROWS + 1, COLUMNS + 1, EDGES]
    named = pd.DataFrame({"from": REGIONS[ROWS], "to": REGIONS[COLUMNS], "r": EDGES})
    stack = np.broadcast_to(MATRIX.astype(np.float32), (SUBJECT_COUNT, *MATRIX.shape))
    stack_arrays = {"fc": stack, "subjects": SUBJECTS}
    wide = pd.DataFrame(np.tile(EDGES, (SUBJECT_COUNT, 1)), SUBJECTS, EDGE_NAMES)
    wide = wide.rename_axis("subject").reset_index()
    # fmt: off
    return [
        describe_numbers("Series, tabs", "a.1D", SERIES, delimiter="\t"),
        describe_numbers("Series, commas", "a.csv", SERIES, delimiter=","),
        describe_numbers("Series, spaces, 19 digits", "a.txt", SERIES, "%.18e"),
        describe_numbers("Series, padded, CRLF", "a.txt", SERIES, "%16.7e", "\t", "\t\r\n"),
        describe_numbers("Series, gzip", "a.csv.gz", SERIES, delimiter=","),
        describe_text("Series, header and n/a", "a.tsv", series.assign(Region_9=np.nan), sep="\t",
                      na_rep="n/a"),
        describe_text("Series, decimal commas", "a.csv", series, sep=";", decimal=","),
        describe_text("Series, quoted", "a.csv", series, quoting=1),
        describe_text("Matrix, labelled", "a.csv",
                      pd.DataFrame(MATRIX, REGIONS, REGIONS).reset_index(names="Node")),
        describe_text("Matrix, quoted labels", "a.csv",
                      pd.DataFrame(MATRIX, REGIONS, REGIONS).reset_index(names=""), quoting=2),
        describe_text("Matrix, blank triangle", "a.csv",
                      pd.DataFrame(np.where(np.tri(REGION_COUNT), MATRIX, np.nan)), header=False),
        describe_numbers("Vector", "a.txt", EDGES),
        describe_text("Vector, named edges", "a.csv",
                      pd.DataFrame({"edge": EDGE_NAMES, "r": EDGES})),
        describe_numbers("Edge list, spaces", "a.txt", numbered, ["%d", "%d", "%.6f"]),
        describe_numbers("Edge list, commas", "a.csv", numbered, ["%d", "%d", "%.6f"], ","),
        describe_numbers("Edge list, 19 digits", "a.txt", numbered, "%.18e"),
        describe_text("Edge list, named regions", "a.csv", named),
        ("Edge list, named regions", "a.csv", partial(named.to_csv, index=False),
         read_labeled_array, "numpy.loadtxt",
         partial(np.loadtxt, dtype="U16,U16,f8", delimiter=",", skiprows=1)),
        describe_arrays("npy", "a.npy", partial(np.save, arr=SERIES)),
        describe_arrays("npz", "a.npz", partial(np.savez, series=SERIES)),
        describe_arrays("npz, compressed", "a.npz", partial(np.savez_compressed, series=SERIES)),
        describe_arrays("mat 5", "a.mat", partial(savemat, mdict={"series": SERIES})),
        describe_arrays("mat 5, compressed", "a.mat",
                        partial(savemat, mdict={"series": SERIES}, do_compression=True)),
        describe_arrays("mat 7.3", "a.mat", partial(save_hdf5, values=SERIES)),
        describe_arrays("CIFTI", "a.ptseries.nii", save_cifti),
        describe_arrays("Stack, npy", "a.npy", partial(np.save, arr=stack), read_subjects),
        describe_arrays("Stack, npz", "a.npz", partial(np.savez, **stack_arrays), read_subjects),
        describe_arrays("Stack, mat 5", "a.mat", partial(savemat, mdict=stack_arrays),
                        read_subjects),
        describe_text("Wide table", "a.csv", wide, read_subjects),
        describe_arrays("Export, csv", "a.csv", save_export, read_subjects),
        describe_arrays("Export, npz", "a.npz", save_export, read_subjects),
        describe_arrays("Export, parquet", "a.parquet", save_export, read_subjects),
        ("4D image, gzip", "a.nii.gz", save_image, read_image, "NiftiLabelsMasker", mask_image),
    ]
    # fmt: on


def compare_formats(pattern):
    print("| Format | Ours (ms) | Library (ms) | Ratio | Library call |\n|---|---|---|---|---|")
    for name, file_name, write, read, library_name, library_read in list_cases():
        if re.search(pattern, name):
            with tempfile.TemporaryDirectory() as directory:
                write(path := Path(directory, file_name))
                seconds, library_seconds = (
                    measure_cpu_seconds(partial(f, path)) for f in (read, library_read)
                )
            ratio = seconds / library_seconds
            cells = f"{1e3 * seconds:.2f} | {1e3 * library_seconds:.2f} | {ratio:.2f}"
            print(f"| {name} | {cells} | `{library_name}` |", flush=True)


def compare_abide2(directory):
    paths = sorted(directory.rglob("*.ptseries.nii"))
    sample = paths[:: max(len(paths) // NIBABEL_SAMPLE_SIZE, 1)]
    start = time.process_time()
    for path in sample:
        nib.load(path)
    library_seconds = (time.process_time() - start) * len(paths) / len(sample)
    with tempfile.TemporaryDirectory() as output_directory:
        before = os.times()
        options = ("--no-cache", "--no-report", "--out", Path(output_directory, "run"))
        measure.run_neurosite("evaluate", directory, *options)
        after = os.times()
    seconds = sum(after[2:4]) - sum(before[2:4])  # user and system time of child processes
    print(f"nibabel.load of {len(paths)} files, from {len(sample)}: {library_seconds:.0f} CPU s")
    print(f"cold evaluate: {seconds:.1f} CPU s, {library_seconds / seconds:.1f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--abide2", type=Path)
    arguments = parser.parse_args()
    compare_formats(arguments.pattern)
    if arguments.abide2:
        compare_abide2(arguments.abide2)
