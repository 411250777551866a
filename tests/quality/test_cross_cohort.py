import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import read_time_series
from testing.atlas_writers import write_scans
from testing.writers import Study

import neurosite as ns
from neurosite.quality.cross_cohort import (
    CohortSignatures,
    find_rescanned_subjects,
    find_shared_subjects,
)

EDGE_COUNT = 2000


def make_cohorts(similarity, sizes=(60, 50), seed=0):
    """Return edges and tables of two cohorts whose first subject is one, with this `similarity`."""
    rng, cohorts = np.random.default_rng(seed), []
    shared, site_effects = rng.normal(size=EDGE_COUNT), rng.normal(size=(3, EDGE_COUNT))
    for size in sizes:
        edges = rng.normal(size=(size, EDGE_COUNT))
        edges[0] = similarity**0.5 * shared + (1 - similarity) ** 0.5 * edges[0]
        edges += 3 * rng.normal(size=EDGE_COUNT) + 0.5 * site_effects[np.arange(size) % 3]
        table = pd.DataFrame({"age": rng.uniform(8, 30, size), "sex": 1.0, "fiq": np.nan})
        table.loc[0, "age"] = 12
        cohorts.append((edges.astype(np.float32), table))
    return cohorts


def find_pairs(cohorts):
    return find_shared_subjects(*(CohortSignatures.from_edges(*cohort) for cohort in cohorts))


@pytest.mark.parametrize(
    ("similarity", "phenotypes", "is_found"),
    [
        (0.4, {"age": 40, "sex": 0}, True),
        (0.16, {}, True),
        (0.16, {"age": 12.9, "sex": np.nan}, True),
        (0.16, {"age": 14}, False),
        (0.16, {"age": np.nan}, False),
        (0.16, {"sex": 0}, False),
        (0, {}, False),
    ],
)
def test_find_shared_subjects_uses_phenotypes(similarity, phenotypes, is_found):
    cohorts = make_cohorts(similarity)
    for name, value in phenotypes.items():
        cohorts[1][1].loc[0, name] = value
    assert find_pairs(cohorts) == [(0, 0)] * is_found


def test_find_shared_subjects_with_equal_age_and_iq():
    tables = [
        pd.DataFrame({"age": 10.0, "sex": 1.0, "fiq": np.arange(40.0) + s}) for s in (70, 109)
    ]
    similarity = np.random.default_rng(0).choice([-0.6745, 0.6745], (40, 40))  # a robust SD of 1
    similarity[39, 0] = similarity[5, 6] = 4
    signatures = map(CohortSignatures, (np.eye(40), similarity.T), tables)
    assert find_shared_subjects(*signatures) == [(39, 0)]


def test_find_shared_subjects_false_match_rate():
    sizes = [(5, 10), (8, 100), (30, 30), (60, 50)]
    pairs = [find_pairs(make_cohorts(0, size, seed)) for size in sizes for seed in range(5)]
    assert sum(map(len, pairs)) <= 1


def test_find_shared_subjects_with_missing_edges_and_scans():
    cohorts = make_cohorts(0.5)
    cohorts[1][0][:, :400] = cohorts[0][0][3] = cohorts[1][0][3] = np.nan
    assert find_pairs(cohorts) == [(0, 0)]
    cohorts[1][0][:] = np.nan
    assert find_pairs(cohorts) == find_pairs(make_cohorts(0.5, (60, 1))) == []


def test_find_rescanned_subjects_needs_longitudinal_site():
    first = pd.DataFrame({"subject": ["a/0051201", "a/51202"], "site": "UCLA"})
    second = pd.DataFrame({"subject": ["b/51202", "b/51201"], "site": ["KKI", "UCLA_Long"]})
    assert find_rescanned_subjects(first, second) == [(0, 1)]


@pytest.mark.slow
def test_shared_subject_is_found_across_pipelines(tmp_path):
    rng, studies = np.random.default_rng(0), []
    for sample in (0, 1):
        cohort = ns.simulate(people=40, sites=2, regions=60, sample=sample)
        table = cohort.people[["site", "age", "label"]].assign(
            participant_id=[f"s{sample}{row:02d}" for row in range(40)]
        )
        series = [scan[row % 5 :] for row, scan in enumerate(read_time_series(cohort))]
        studies.append(Study(table, series))
    first, second = studies
    second.series[7], second.table.loc[7, "age"] = first.series[3], first.table["age"][3]
    first.series[11] = first.series[10] + 0.7 * rng.normal(size=first.series[10].shape)
    mixing = np.eye(60) + 0.15 * rng.normal(size=(60, 60))
    second = replace(second, series=[s @ mixing + rng.normal(size=s.shape) for s in second.series])
    paths = write_scans(tmp_path / "first", first), write_scans(tmp_path / "second", second)

    pooled = ns.load_cohort(paths[0], cohort=paths[1])
    groups = pooled.people.groupby("group")["subject"].agg(list)
    assert [ids for ids in groups if len(ids) > 1] == [["s003", "s107"], ["s010", "s011"]]
    model = ns.train(ns.load_cohort(paths[0]))
    validation = ns.validate(model, paths[1], training_data=paths[0]).run.validation
    assert validation.training_ids == {"s107": "s003"}
    assert "s003" in ns.predict(model, paths[1], training_data=paths[0])["note"][7]


@pytest.fixture(scope="module")
def samples():
    if not (directory := Path(os.environ.get("NEUROSITE_SAMPLES", ""))).joinpath("cni").is_dir():
        pytest.skip("NEUROSITE_SAMPLES does not name a directory with the CNI cohort")
    return directory


@pytest.fixture(scope="module")
def abide2_directory():
    if not os.environ.get("NEUROSITE_ABIDE2"):
        pytest.skip("NEUROSITE_ABIDE2 does not name a copy of ABIDE II with Gordon's parcels")
    return os.environ["NEUROSITE_ABIDE2"]


@pytest.fixture(scope="module")
def abide_model(abide_views):
    return ns.train(ns.load_cohort(abide_views["cc200"]))


def check_abide2_pairs(pairs, samples):
    table = pd.read_csv(samples / "tables/abide2_duplicates.csv", dtype=str)
    expected = set(zip(table["abide2_id"], table["abide1_id"], strict=True))
    assert len(expected) == 11
    assert len(pairs & expected) >= 9
    assert len(pairs - expected) <= 3


@pytest.mark.slow
def test_pooled_abide_releases_share_subjects(abide_views, abide2_directory, samples):
    cohort = ns.load_cohort(
        abide_views["cc200"],
        cohort=abide2_directory,
        atlas=samples / "gordon/gordon333MNI.nii.gz",
        to_atlas=abide_views["cc200"].parents[3] / "Resources/cc200_roi_atlas.nii.gz",
    )
    groups = cohort.people.groupby("person_group")["subject"].agg(list)
    pairs = {(a, b) for ids in groups for a in ids for b in ids if a < "50000" < b}
    check_abide2_pairs(pairs, samples)
    assert ["50578", "50602"] in groups.tolist()


@pytest.mark.slow
def test_validate_finds_abide_subjects_in_abide2(
    abide_views, abide2_directory, samples, abide_model
):
    atlas = samples / "gordon/gordon333MNI.nii.gz"
    result = ns.validate(
        abide_model, abide2_directory, atlas=atlas, training_data=abide_views["cc200"]
    )
    check_abide2_pairs(set(result.run.validation.training_ids.items()), samples)


@pytest.mark.slow
def test_predict_finds_abide_subjects_in_cni(abide_views, samples, abide_model):
    table, scans = pd.read_csv(samples / "cni/participants.csv"), np.load(samples / "cni/cc200.npz")
    table = table.rename(columns={"Subj": "subject", "WISC_FSIQ": "fiq"})
    series = [scans[name].astype(float) for name in table["subject"]]
    cohort = ns.cohort_from_arrays(series, table, orientation="time-by-region")
    notes = ns.predict(abide_model, cohort, training_data=abide_views["cc200"])["note"]
    is_match = notes.str.contains("trained on").to_numpy()
    assert (is_match & (cohort.labels == 0)).sum() >= 10
    assert not (is_match & (cohort.labels == 1)).any()
