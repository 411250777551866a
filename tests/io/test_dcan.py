import numpy as np
import pytest
from scipy.io import savemat
from testing.dcan import make_displacements, write_dcan_session, write_motion_mask
from testing.writers import assert_same_scans, make_study, read_all, write_table

from neurosite.io.options import ReadOptions
from neurosite.io.pipelines import dcan
from neurosite.io.reading import read_cohort
from neurosite.support.errors import NeurositeError


@pytest.fixture
def study():
    return make_study(subject_count=4)


@pytest.fixture
def mask_paths(tmp_path, study):
    write_table(tmp_path, study)
    sessions = (f"{site}baseline" for site in study.table["site"])
    return [
        write_dcan_session(tmp_path, f"00{subject}", session, series)[1]
        for (subject, series), session in zip(study.scans, sessions, strict=True)
    ]


def test_read_cohort_censors_volumes_and_reads_mean_fd(tmp_path, study, mask_paths):
    mask_paths[3].unlink()
    cohort = read_cohort(tmp_path)
    censored = [np.delete(series, [5, 9], axis=0) for series in study.series[:3]]
    assert_same_scans(cohort, [*censored, study.series[3]])
    expected_fd = [np.delete(make_displacements(len(s)), 9).mean() for s in study.series[:3]]
    np.testing.assert_allclose(cohort.people["mean_fd"], [*expected_fd, np.nan])
    assert cohort.views[0].scans[0].read().censored_count == 2
    assert cohort.views[0].preprocessing["pipeline"] == "DCAN"
    assert set(cohort.manifest.to_frame()["role"]) == {"table", "scan", "censoring", "motion"}


def test_read_cohort_with_two_atlases_needs_glob(tmp_path, study, mask_paths):
    for (subject, series), site in zip(study.scans, study.table["site"], strict=True):
        write_dcan_session(tmp_path, f"00{subject}", f"{site}baseline", series[:, :5], "HCP2016")
    with pytest.raises(NeurositeError, match=r"glob='\S*HCP2016") as error:
        read_cohort(tmp_path)
    patterns = str(error.value).split("glob='")[1:]
    globs = [pattern.partition("'")[0] for pattern in patterns]
    counts = {read_cohort(tmp_path, ReadOptions(glob=(glob,))).region_counts for glob in globs}
    assert counts == {(5,), (6,)}


def test_read_cohort_with_mask_of_another_length(tmp_path, mask_paths):
    write_motion_mask(mask_paths[0], make_displacements(50))
    with pytest.raises(NeurositeError, match=r"has 20 volumes, but .*mask\.mat lists 50"):
        read_all(read_cohort(tmp_path))


@pytest.mark.parametrize("as_cells", [True, False])
@pytest.mark.parametrize(
    ("thresholds", "expected"), [((0.5, 0.1 + 0.2, 0), [5, 9]), ((0.2,), [2, 5, 9])]
)
def test_read_censoring_flags_selects_threshold(tmp_path, as_cells, thresholds, expected):
    path = write_motion_mask(tmp_path / "a.mat", make_displacements(12), thresholds, as_cells)
    assert np.flatnonzero(dcan.read_censoring_flags(path)).tolist() == expected


def test_read_censoring_flags_with_invalid_file(tmp_path):
    path = write_motion_mask(tmp_path / "a.mat", make_displacements(12), (0.4, 0.5))
    with pytest.raises(NeurositeError, match=r"a\.mat has no FD_threshold of 0\.3 mm"):
        dcan.read_censoring_flags(path)
    savemat(path, {"other": np.ones(3)})
    with pytest.raises(NeurositeError, match="is not a motion mask of DCAN"):
        dcan.read_censoring_flags(path)
