"""Path tokens that vary between subjects, and file names that state the kind of value."""

import numpy as np
import pytest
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
    write_scans,
    write_subject_table,
    write_values,
)

import neurosite as ns

pytestmark = in_empty_directory
SITES = ["MAX_MUN"] * 8 + ["NYU"] * 12


def write_two_variants(first, second, first_count=8):
    for index, subject in enumerate(IDS):
        template = first if index < first_count else second
        write_values("d/" + template.format(subject), make_series(index), REGION_NAMES)


@pytest.mark.parametrize(
    ("first", "second", "first_count"),
    [
        ("s{}_gsr.csv", "s{}_nogsr.csv", 8),
        ("{}_old.csv", "{}.csv", 2),
        ("smoothed_{}.csv", "{}.csv", 8),
        ("{}_fwhm_40.csv", "{}_fwhm_80.csv", 8),
        ("gsr/{}.csv", "aroma/{}.csv", 8),
        ("{}_24P.csv", "{}_36P.csv", 8),
        ("fwhm4/{}.csv", "fwhm8/{}.csv", 8),
        ("{}_fwhm-40.csv", "{}_fwhm-80.csv", 8),
        ("MaxMun/{}_gsr.csv", "NYU/{}_raw.csv", 8),
        ("v0/sub-{}_seg-A_timeseries.tsv", "v26/sub-{}_atlas-A_timeseries.tsv", 8),
    ],
)
def test_unexplained_token_suggests_globs(first, second, first_count):
    write_subject_table(site=SITES)
    write_two_variants(first, second, first_count)
    globs = [suggestion["glob"] for suggestion in assert_refused("2 kinds")]
    subjects = [ns.load_cohort("d", glob=glob, cache=False).subjects.tolist() for glob in globs]
    assert subjects == [IDS[first_count:], IDS[:first_count]]
    assert_read(glob="|".join(glob.partition("|!")[0] for glob in globs))


def test_unexplained_token_confounded_with_label():
    write_subject_table()
    for index, subject in enumerate(IDS):
        write_values(
            f"d/{subject}_{('clean', 'raw')[index % 2]}.csv", make_series(index), REGION_NAMES
        )
    assert_refused("differ in clean, raw")


@pytest.mark.parametrize(
    "template",
    [
        "{site}/{id}.csv",
        "{site}_{id}.csv",
        "site_{letter}/{id}.csv",
        "{group}/{id}.csv",
        "{id}_{short_group}.csv",
        "{id}_{sex}.csv",
        "{id}_{initials}_ts.csv",
        "job-{job}/{id}.csv",
        "cc10/fwhm-12/{id}.csv",
        "{prefix}{id}.csv",
    ],
)
def test_explained_tokens(template):
    write_subject_table(site=SITES, sex=["female", "male", "male", "female"] * 5)
    for index, subject in enumerate(IDS):
        name = template.format(
            id=subject,
            site="MaxMun" if index < 8 else "nyu",
            letter="AB"[index < 8],
            group=("Controls", "Patients")[index % 2],
            short_group=("HC", "ASD")[index % 2],
            sex="FMMF"[index % 4],
            initials=f"J{chr(65 + index % 17)}",
            job=500 + index % 7,
            prefix=("sub-", "Subj", "")[index % 3],
        )
        write_values(f"d/{name}", make_series(index), REGION_NAMES)
    assert_read()


def test_unexplained_token_without_table():
    for index, subject in enumerate(IDS):
        name = ("Controls/s{}_gsr.csv", "Patients/s{}_nogsr.csv")[index % 2]
        write_values("d/" + name.format(subject), make_series(index), REGION_NAMES)
    assert_refused("differ in gsr, nogsr")


def test_unexplained_token_in_stacks():
    write_subject_table(site=SITES)
    matrices = [make_matrix(index) for index in range(SUBJECT_COUNT)]
    np.savez("d/MaxMun_gsr.npz", fc=matrices[:8], ids=IDS[:8])
    np.savez("d/NYU_raw.npz", fc=matrices[8:], ids=IDS[8:])
    suggestions = assert_refused("12 of 20 participants.*differ in gsr, raw")
    assert_read(glob="|".join(suggestion["glob"] for suggestion in suggestions))


def test_site_token_with_initial():
    write_subject_table(site=[1] * 8 + [2] * 12)
    write_two_variants("S1_sub-{}.csv", "S2_sub-{}.csv")
    assert_read()


def test_site_directories_without_site_column():
    write_subject_table()
    write_two_variants("Leuven/{}.csv", "NYU/{}.csv")
    assert_refused("If these are sites")
    assert set(assert_read(name_pattern="{site}/*").sites) == {"Leuven", "NYU"}


def test_where_selects_one_variant():
    write_subject_table(site=SITES)
    write_two_variants("{}_gsr.csv", "{}_nogsr.csv")
    assert_read(expected=make_expected_matrices(IDS[:8]), where="site=MAX_MUN")


@pytest.mark.parametrize(
    "template",
    [
        "sub-{}_task-rest_atlas-AAL_desc-PartialNilearn_correlations.tsv",
        "{}_pcorr.csv",
        "partial_correlation/{}.csv",
    ],
)
def test_manifest_with_partial_correlations(template):
    write_subject_table()
    truth = {}
    for index, subject in enumerate(IDS):
        precision = np.linalg.inv(make_matrix(index))
        scale = np.sqrt(np.diag(precision))
        truth[subject] = 2 * np.eye(REGION_COUNT) - precision / np.outer(scale, scale)
        write_values("d/" + template.format(subject), truth[subject])
    manifest = assert_read(expected=truth).manifest
    assert "partial correlations" in manifest.assumptions[0]
    assert {entry.value_kind for entry in manifest.files} == {"", "partial correlation"}


@pytest.mark.parametrize(
    ("template", "column_count"),
    [
        ("{}_realignment.1D", 6),
        ("{}_motion_params.txt", 6),
        ("motion/{}.txt", 6),
        ("{}_relRMS.1D", 1),
        ("{}_weights.txt", 1),
        ("{}_variance.csv", REGION_COUNT),
    ],
)
def test_discovery_skips_auxiliary_files(template, column_count):
    write_subject_table()
    write_scans("d/{}_ts.csv")
    for index, subject in enumerate(IDS):
        write_values("d/" + template.format(subject), make_series(index + 100)[:, :column_count])
    assert_read()


@pytest.mark.parametrize(
    "template",
    ["FD_{}.csv", "{}_motion_corrected.csv", "fd_0.5/{}.csv", "movement_disorders_{}.csv"],
)
def test_discovery_keeps_scans_with_motion_tokens(template):
    write_subject_table()
    write_scans(f"d/{template}")
    assert_read()


def test_name_pattern_suggestion_with_displacement_files():
    write_subject_table()
    for index, subject in enumerate(IDS):
        stem = f"lab-{subject}_job-{(index + 7) % SUBJECT_COUNT + 1}"
        write_values(f"d/series/{stem}.tsv", make_series(index), REGION_NAMES)
        write_values(f"d/motion/FD_{stem}.txt", np.full(60, 0.1), ["FramewiseDisplacement"])
    assert_read(**next(o for o in assert_refused("series/") if "lab-{" in o["name_pattern"]))


BIDS_NAME = "sub-{{0}}/func/sub-{{0}}_task-rest{}_seg-A_stat-mean_timeseries.tsv"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second"), [("_acq-mb", "_acq-sb"), ("_rec-moco", "_rec-raw"), ("_acq-mb", "")]
)
def test_protocol_varies_within_site(first, second):
    write_subject_table(site=SITES)
    write_two_variants(BIDS_NAME.format(first), BIDS_NAME.format(second), 5)
    globs = [suggestion["glob"] for suggestion in assert_refused("2 kinds")]
    subjects = [ns.load_cohort("d", glob=glob, cache=False).subjects.tolist() for glob in globs]
    assert subjects == [IDS[5:], IDS[:5]]
    assert_read(glob="|".join(glob.partition("|!")[0] for glob in globs))


def test_protocol_varies_between_sites():
    write_subject_table(site=SITES)
    write_two_variants(BIDS_NAME.format("_acq-mb"), BIDS_NAME.format("_acq-sb"))
    assert_read()


@pytest.mark.parametrize(
    ("column", "cells", "directories"),
    [
        ("site", (1, 2), ("Leuven", "NYU")),
        ("site", ("University of Michigan", "New York University"), ("UM", "NYU")),
        ("site", ("UM", "UM"), ("UM_1", "UM_2")),
        ("site", ("UM", "UM"), ("UM1", "UM2")),
        ("site", ("Leuven", "NYU"), ("Leuven_Hospital", "NYU")),
        ("site", ("Zurich", "Köln"), ("Zürich", "Koln")),
        ("hospital", ("Leuven", "NYU"), ("Leuven", "NYU")),
    ],
)
def test_site_directory_spellings(column, cells, directories):
    write_subject_table(**{column: [cells[0]] * 8 + [cells[1]] * 12})
    write_two_variants(*(f"{directory}/{{}}.csv" for directory in directories))
    assert_read()


@pytest.mark.parametrize(
    ("first", "second", "first_count"),
    [("gsr/{}.csv", "raw/{}.csv", 5), ("{}_gsr.csv", "{}_raw.csv", 8)],
)
def test_unexplained_token_with_numbered_sites(first, second, first_count):
    write_subject_table(site=[1] * 8 + [2] * 12)
    write_two_variants(first, second, first_count)
    assert_refused("2 kinds")
