import shlex

import nibabel as nib
import numpy as np
import pytest

import neurosite as ns
from neurosite.io.atlases import read_lookup_table
from neurosite.io.formats.registry import read_labeled_array
from neurosite.io.formats.sidecar import read_json
from neurosite.io.formats.tables import read_table

ANNEX_OBJECT = "annex/objects/Xk/9p/MD5E-s1280--0123456789abcdef"
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1280\n"
PLACEHOLDERS = {
    "lfs": (lambda path: path.write_text(LFS_POINTER), "Git LFS pointer.*lfs pull"),
    "unlocked": (lambda path: path.write_text(f"/{ANNEX_OBJECT}\n"), "git-annex.*annex get"),
    "archived": (lambda path: path.write_text(f"../.git/{ANNEX_OBJECT}"), "git-annex.*annex get"),
    "locked": (lambda path: path.symlink_to(f"../.git/{ANNEX_OBJECT}"), "git-annex.*annex get"),
    "dangling": (lambda path: path.symlink_to("unmounted/file"), "dangling.*unmounted/file"),
}
SCAN_EXTENSIONS = (".tsv", ".csv.gz", ".npy", ".npz", ".mat", ".ptseries.nii")


@pytest.fixture(params=PLACEHOLDERS)
def check_refusal(request):
    write_placeholder, expected = PLACEHOLDERS[request.param]

    def check(path, read):
        path.unlink(missing_ok=True)
        write_placeholder(path)
        with pytest.raises(ns.NeurositeError, match=f"{path.name} is a {expected}"):
            read(path)

    return check


@pytest.mark.parametrize(
    ("extension", "read"),
    [
        *((extension, read_labeled_array) for extension in SCAN_EXTENSIONS),
        *((extension, read_table) for extension in (".tsv", ".xlsx")),
        (".json", read_json),
    ],
)
def test_reader_with_placeholder(tmp_path, check_refusal, extension, read):
    check_refusal(tmp_path / f"input{extension}", read)


def test_load_cohort_with_placeholders_for_all_scans(tmp_path):
    for subject in range(4):
        (tmp_path / f"{subject}.npy").write_text(f"/{ANNEX_OBJECT}\n")
    with pytest.raises(ns.NeurositeError, match="git-annex"):
        ns.load_cohort(tmp_path, labels="optional")


@pytest.mark.parametrize(
    "name",
    [
        "data/sub-2_task-rest_space-MNI_desc-preproc_bold.nii.gz",
        "data/sub-2_task-rest_desc-confounds_timeseries.tsv",
        "atlas.nii.gz",
    ],
)
def test_load_cohort_with_one_placeholder(tmp_path, check_refusal, name):
    (data := tmp_path / "data").mkdir()
    atlas = tmp_path / "atlas.nii.gz"
    nib.save(nib.Nifti1Image(np.arange(8, dtype="i2").reshape(2, 2, 2), np.eye(4)), atlas)
    image = nib.Nifti1Image(np.random.default_rng(0).normal(size=(2, 2, 2, 40)), np.eye(4))
    nib.save(image, data / "sub-2_task-rest_space-MNI_desc-preproc_bold.nii.gz")
    (data / "sub-2_task-rest_desc-confounds_timeseries.tsv").write_text("csf\n1\n")
    (data / "participants.tsv").write_text("participant_id\nsub-2\n")
    check_refusal(tmp_path / name, lambda _: ns.load_cohort(data, atlas=atlas, labels="optional"))


def test_fetch_command_quotes_paths(tmp_path):
    (directory := tmp_path / "my data; 2").mkdir()
    (path := directory / "a b.npy").write_text(f"/{ANNEX_OBJECT}\n")
    with pytest.raises(ns.NeurositeError) as error:
        read_labeled_array(path)
    command = shlex.split(str(error.value).partition("Run: ")[2])
    assert command[:6] == ["git", "-C", str(directory), "annex", "get", "a b.npy"]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("stack.npz", lambda path: ns.load_cohort(path, labels="optional")),
        ("thickness.csv", lambda path: ns.load_cohort(features=path, labels="optional")),
        ("atlas.tsv", lambda path: read_lookup_table(path.with_suffix(".nii"))),
        ("trained.model", ns.load_model),
    ],
)
def test_named_input_with_placeholder(tmp_path, check_refusal, name, read):
    check_refusal(tmp_path / name, read)


@pytest.mark.parametrize(
    "name", ["participants.tsv", "participants.json", "sub-1_task-rest_motion.tsv"]
)
def test_auxiliary_file_with_placeholder(tmp_path, check_refusal, name):
    (tmp_path / "participants.tsv").write_text(
        "participant_id\tgroup\tage\nsub-1\t0\t9\nsub-2\t1\t8\n"
    )
    for subject in (1, 2):
        path = tmp_path / f"sub-{subject}_task-rest_seg-A_timeseries.tsv"
        np.savetxt(path, np.random.default_rng(subject).normal(size=(30, 4)), delimiter="\t")
    check_refusal(tmp_path / name, lambda _: ns.load_cohort(tmp_path))
