"""Single files: headers that look like data, damage, and size."""

import io
import zipfile

import numpy as np
import pytest
from numpy.lib import format as npy
from scipy.io import savemat
from testing import writers
from testing.writers import SERIES_FORMATS, assert_same_scans, make_study, read_all

from neurosite.io import size_limits
from neurosite.io.arrays import cohort_from_arrays
from neurosite.io.formats import text as text_format
from neurosite.io.formats.text import parse_text
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort
from neurosite.support.errors import NeurositeError

NO_TABLE_OPTIONS = ReadOptions(labels="optional", orientation="time-by-region")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("0.5,-1.5,2\n3,4.25,5\n", None),
        ("0.5 -1.5  2\n\n 3\t4.25 5", None),
        ("\ufeff0,5;−1,5;2\r\n3;4,25;5\r\n;;\r\n", None),
        ("  0.5\t -1.5\t 2e0\t\r\n +3\t 4.25\t 5.\t\r\n", None),
        ('"0,5","-1,5",2\r3,"4,25",5\r', None),
        ("My export,,\n,,\n0.5,-1.5,2\n3,4.25,5\n", None),
        ("#7\t#9\t#12\n0.5\t-1.5\t2\n3\t4.25\t5\n", ("7", "9", "12")),
        ("0\t1\t2\n0.5\t-1.5\t2\n3\t4.25\t5\n", ("0", "1", "2")),
        ("2001,2101,2002\n0.5,-1.5,2\n3,4.25,5\n", ("2001", "2101", "2002")),
        ("time,7,9,12\n0.0,0.5,-1.5,2\n0.8,3,4.25,5\n", ("7", "9", "12")),
        ("a,b,c\n(au),(au),(au)\n0.5,-1.5,2\n3,4.25,5\n", ("a", "b", "c")),
        ("# a b c\n0.5 -1.5 2\n3 4.25 5\n", ("a", "b", "c")),
        ('"a" "b" "c"\n"1" 0.5 -1.5 2\n"2" 3 4.25 5\n', ("a", "b", "c")),
        ("Title\n\n a , b ,c,\n0.5,-1.5,2,\n3,4.25,5,\n", ("a", "b", "c")),
        ("File\tSub-brick\ta\tb\tc\nx\t0[?]\t0.5\t-1.5\t2\nx\t1[?]\t3\t4.25\t5\n", ("a", "b", "c")),
    ],
)
def test_parse_text_dialects(text, columns):
    array = parse_text(text.encode(), "scan")
    assert array.values.tolist() == [[0.5, -1.5, 2], [3, 4.25, 5]]
    assert array.column_labels == columns


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda text: text[:-25], "truncated or ragged"),
        (lambda text: text.replace("\n", "\t1.5\n", 2), "truncated or ragged"),
        (lambda text: text + "1\t2\tabc\t4\t5\t6\n", "Line 24 .* 'abc', which is not a number"),
        (lambda text: text.replace("#6\n", "#6\nx"), "Line 2 .* not a number"),
        (lambda text: text.replace("#6\n", "#6\n#DIV/0!"), "Line 2 .* not a number"),
        (lambda text: text + "1\t2\tinf\t4\t5\t6\n", "infinite value in volume 23"),
        (lambda text: "0.1\t0.2\n" * 9, "has 2 regions, but the other scans have 6"),
        (lambda text: text.replace("#6", "#60"), "names regions that the other scans do not: 60"),
        (lambda text: text.replace("\t#6", ""), "header .* 5 names"),
        (lambda text: "", "no rows of numbers"),
        (lambda text: "<Error>Access denied</Error>", "no rows of numbers"),
    ],
)
def test_damaged_scan_error_names_file(tmp_path, study, transform, message):
    path = next(writers.write_abide(tmp_path, study).rglob("*50002*.1D"))
    path.write_text(transform(path.read_text()))
    with pytest.raises(NeurositeError, match=message) as caught:
        read_all(read_cohort(tmp_path))
    assert path.name in str(caught.value)


def test_read_cohort_opens_only_sample(tmp_path, monkeypatch):
    writers.write_abide(tmp_path, make_study(subject_count=40))
    opened, parse = [], parse_text
    monkeypatch.setattr(
        text_format, "parse_text", lambda *arguments: opened.append(1) or parse(*arguments)
    )
    assert len(read_cohort(tmp_path)) == 40
    assert len(opened) == 5


def test_conform_run_matches_labels(tmp_path, study):
    path = next(writers.write_xcpd(tmp_path, study).rglob("*50002*timeseries.tsv"))
    writers.write_tsv(path, study.series[1][:, ::-1], study.region_names[::-1])
    assert_same_scans(read_cohort(tmp_path), study.series)


@pytest.mark.parametrize("name", ["xcp-d", "halfpipe", "csv", "csv-named", "dpabi-text"])
def test_conform_run_with_missing_regions(tmp_path, study, name):
    study.series[0][:, 0] = study.series[1][:, 3] = np.nan
    assert_same_scans(read_cohort(SERIES_FORMATS[name](tmp_path, study)), study.series)


def test_parse_text_with_blank_first_cell():
    values = parse_text(b",0.5,2.5\n1.5,3,4\n2.5,1,7\n", "scan").values
    np.testing.assert_array_equal(values[:, 0], [np.nan, 1.5, 2.5])


def test_conform_run_with_missing_value(study):
    study.series[0][4, 2] = np.nan
    series = read_all(cohort_from_arrays(study.series))[0]
    assert np.isnan(series).all(axis=0).tolist() == [False, False, True, False, False, False]


def test_infer_orientation_with_equal_shapes(tmp_path, study):
    study.series = [scan[:20] for scan in study.series]
    SERIES_FORMATS["csv-transposed"](tmp_path, study)
    with pytest.raises(NeurositeError, match="`orientation="):
        read_cohort(tmp_path)
    for options in (ReadOptions(orientation="region-by-time"), ReadOptions(region_count=(6,))):
        assert_same_scans(read_cohort(tmp_path, options), study.series)


def test_infer_orientation_ignores_outlier_shape(tmp_path, study):
    study.series = [study.series[0][:, :5]] + [scan[:20] for scan in study.series[1:]]
    with pytest.raises(NeurositeError, match="`orientation="):
        read_cohort(SERIES_FORMATS["npy"](tmp_path, study))


def test_read_cohort_with_single_volume(tmp_path):
    (tmp_path / "new.csv").write_text("0.5,0.25,0.1\n")
    cohort = read_cohort(tmp_path / "new.csv", NO_TABLE_OPTIONS)
    assert cohort.subjects.tolist() == ["new"]
    assert read_all(cohort)[0].shape == (1, 3)


def test_infer_scale_with_small_values(study):
    z = [writers.clear_diagonal(matrix) / 2 for matrix in study.matrices]
    with pytest.raises(NeurositeError, match="`matrix_values="):
        cohort_from_arrays(z)
    cohort = cohort_from_arrays(z, matrix_values="fisher-z")
    assert_same_scans(cohort, [np.tanh(matrix) + np.eye(6) for matrix in z])


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda scan: np.cov(scan.T), "covariance"),
        (lambda scan: writers.to_fisher_z(np.corrcoef(scan.T)), "Fisher z"),
        (lambda scan: writers.clear_diagonal(np.corrcoef(scan.T)) / 2, "blank diagonal"),
        (lambda scan: scan, "not a symmetric matrix"),
    ],
)
def test_inconsistent_scan_among_matrices(study, transform, message):
    with pytest.raises(NeurositeError, match=message):
        read_all(cohort_from_arrays([*study.matrices[:-1], transform(study.series[-1])]))


def test_matrix_among_series(study):
    with pytest.raises(NeurositeError, match="is a connectivity matrix"):
        read_all(cohort_from_arrays([*study.series[:-1], study.matrices[-1]]))


def test_read_matlab_with_several_variables(tmp_path, study):
    savemat(tmp_path / "a.mat", {"raw": study.series[0], "clean": study.series[1]})
    with pytest.raises(NeurositeError, match=r"raw \(20, 6\).*`variable`"):
        read_cohort(tmp_path, NO_TABLE_OPTIONS)
    options = ReadOptions(labels="optional", orientation="time-by-region", variable="clean")
    assert_same_scans(read_cohort(tmp_path, options), [study.series[1]])


def test_read_npy_with_oversized_header(tmp_path):
    header = io.BytesIO()
    npy.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6,) * 2}
    )
    (tmp_path / "a.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    for name in ("a.npy", "a.npz"):
        with pytest.raises(NeurositeError, match="claims an array of shape"):
            read_cohort(tmp_path / name, NO_TABLE_OPTIONS)


@pytest.mark.parametrize("name", ["a.npz", "a.mat"])
def test_compressed_array_size_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(size_limits, "SMALL_FILE_BYTES", 1000)
    np.savez_compressed(tmp_path / "a.npz", x=np.zeros((100, 100)))
    savemat(tmp_path / "a.mat", {"x": np.zeros((100, 100))}, do_compression=True)
    with pytest.raises(NeurositeError, match="the limit is"):
        read_cohort(tmp_path / name, NO_TABLE_OPTIONS)


@pytest.mark.parametrize(("offset", "byte"), [(176, 0), (176, 14), (145, 8), (163, 127)])
def test_read_matlab_with_damaged_tags(tmp_path, study, offset, byte):
    savemat(tmp_path / "a.mat", {"x": study.series[0], "tr": 2.0})
    content = bytearray((tmp_path / "a.mat").read_bytes())
    content[offset] = byte
    (tmp_path / "a.mat").write_bytes(content)
    with pytest.raises(NeurositeError, match="damaged"):
        read_cohort(tmp_path, NO_TABLE_OPTIONS)


def test_compressed_mat_with_other_variables(tmp_path, study):
    variables = {"settings": {"tr": 2.0}, "note": "", "x": study.series[0]}
    savemat(tmp_path / "a.mat", variables, do_compression=True)
    assert_same_scans(read_cohort(tmp_path, NO_TABLE_OPTIONS), study.series[:1])


def test_read_npy_refuses_pickles(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{"a": 1}]), allow_pickle=True)
    with pytest.raises(NeurositeError, match="pickled"):
        read_cohort(tmp_path, NO_TABLE_OPTIONS)


@pytest.mark.parametrize("version", ["4", "5"])
def test_read_matlab_versions(tmp_path, study, version):
    savemat(path := tmp_path / "a.mat", {"x": study.series[0]}, format=version)
    assert_same_scans(read_cohort(path, NO_TABLE_OPTIONS), study.series[:1])


@pytest.mark.parametrize("byte_count", [0, 3, 100, 127])
def test_read_matlab_with_truncated_header(tmp_path, study, byte_count):
    savemat(path := tmp_path / "a.mat", {"x": study.series[0]})
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(NeurositeError, match=r"a\.mat: it is damaged"):
        read_cohort(path, NO_TABLE_OPTIONS)
