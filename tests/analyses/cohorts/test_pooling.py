import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from testing.atlas_writers import build_slab_labels, write_atlas, write_scans
from testing.writers import make_study, write_abide, write_tsv

import neurosite as ns
from neurosite.analyses.cohorts.pooling.reading import read_pooled_cohort
from neurosite.features.scan_features import PEARSON
from neurosite.features.store import FeatureStore
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort

LABELS = [0, 1] * 4
NORTH, SOUTH = make_study(seed=0), make_study(seed=1)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    """Return a function that writes a cohort. A column that is None is removed from its table."""

    def write_cohort(name, scans=None, study=None, **columns):
        study = study or (NORTH if name == "north" else SOUTH)
        removed = [column for column, values in columns.items() if values is None]
        table = study.table.assign(**columns).drop(columns=removed)
        return write_scans(tmp_path / name, replace(study, table=table), scans)

    return write_cohort


def pool(data="north", cohort="south", **options):
    return read_pooled_cohort(data, ReadOptions(cohort=cohort, **options), (), read_cohort)


def get_edges(cohort):
    return FeatureStore(cache=False).get_values(cohort.views[0], PEARSON)


def compute_edges(*studies):
    upper = np.triu_indices(6, 1)
    return np.array([matrix[upper] for study in studies for matrix in study.matrices])


def test_pool_keeps_equal_ids_sites_and_families_distinct(write):
    write("north", family_id=list("aabcdefg"))
    write("south", family_id=list("aabcdefg"), site=["north", "north", "West", "West"] * 2)
    (write("east", site=None) / "50008.npy").unlink()
    cohort = pool(cohort=["south", "east"])
    ids = [f"{name}/{subject}" for name in ("east", "north", "south") for subject in NORTH.ids]
    assert cohort.subjects.tolist() == ids[:7] + ids[8:]
    assert [exclusion.subject for exclusion in cohort.exclusions] == ["east/50008"]
    assert set(cohort.sites) == {"North (north)", "South", "north (south)", "West", "east"}
    assert cohort.people["family"].value_counts()[["north/a", "south/a"]].tolist() == [2, 2]
    scans = cohort.manifest.to_frame().query("role == 'scan'")
    assert sorted(scans["subject"]) == cohort.subjects.tolist()


def test_pool_keeps_rows_with_their_scans(write):
    write("north", participant_id=[f"s{number}" for number in range(10, 26, 2)])
    write("south", participant_id=[f"s{number}" for number in range(11, 27, 2)])
    cohort, order = pool(), np.arange(16).reshape(2, 8).T.ravel()
    assert cohort.subjects.tolist() == [f"s{number}" for number in range(10, 26)]
    assert cohort.people["pooled_cohort"].tolist() == ["north", "south"] * 8
    np.testing.assert_allclose(get_edges(cohort), compute_edges(NORTH, SOUTH)[order], atol=1e-5)
    ages = np.concatenate([NORTH.table["age"], SOUTH.table["age"]])
    np.testing.assert_allclose(cohort.people["age"], ages[order])


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"diagnosis": ["TD", "ASD"] * 4}, {}),
        ({"diagnosis": ["HC", "patient"] * 4}, {"positive": "autism"}),
        ({"diagnosis": LABELS}, {}),
        ({"diagnosis": None, "dx": [2, 1] * 4}, {"label_column": "dx", "codes": "dx=1:ASD,2:TD"}),
        ({"diagnosis": [2, 1] * 4}, {"positive": 1, "class_names": "control,autism"}),
    ],
)
def test_pool_reconciles_classes(write, columns, options):
    write("north"), write("south", **columns)
    cohort = pool(**options)
    assert (cohort.classes, cohort.labels.tolist()) == (("control", "autism"), LABELS * 2)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ([1, 2], {}, "In the cohort south: .* Say which is the positive class"),
        ([1, 2], {"positive": 1}, "north has autism .* south has diagnosis=1"),
        (["control", "ADHD"], {}, "different outcomes"),
        (["HC", "autism"], {"positive": "HC"}, "different orders"),
        (["HC", "autism"], {"positive": "HC", "class_names": "a,b"}, "different orders"),
    ],
)
def test_pool_refuses_other_classes(write, labels, options, message):
    write("north"), write("south", diagnosis=labels * 4)
    with pytest.raises(ns.NeurositeError, match=message):
        pool(**options)


def test_pool_applies_both_class_options_or_neither(write):
    write("north", diagnosis=[1, 2] * 4), write("south", diagnosis=LABELS)
    cohort = pool(positive=2, negative=1, class_names="control,autism")
    assert cohort.labels.tolist() == LABELS * 2


def test_pool_ignores_phenotype_column_that_a_table_lacks(write):
    write("north"), write("south", age=None, years=SOUTH.table["age"])
    ages = pool(phenotype_columns={"age": "years"}).people["age"]
    np.testing.assert_allclose(ages, [*NORTH.table["age"], *SOUTH.table["age"]])


def test_pool_with_one_class_or_no_labels(write):
    write("north"), write("south", diagnosis="TD"), write("east", diagnosis=None)
    with pytest.raises(ns.NeurositeError, match=r"south: .* two classes are needed"):
        pool()
    cohort = pool("south", ["north", "east"], labels="optional")
    assert cohort.classes == ("control", "autism")
    assert cohort.labels.tolist() == [-1] * 8 + LABELS + [0] * 8


def test_pool_with_multiclass_and_continuous_targets(write):
    for name in ("north", "south"):
        write(name, stage=list("abcabcab"), score=np.arange(8.0))
    assert (
        pool(label_column="stage", classes="c,b,a").labels.tolist() == [2, 1, 0, 2, 1, 0, 2, 1] * 2
    )
    assert pool(target="score").labels.tolist() == list(range(8)) * 2
    with pytest.raises(ns.NeurositeError, match="different orders"):
        pool(cohort={"data": "south", "classes": "a,b,c"}, label_column="stage", classes="c,b,a")


def test_pool_converts_age_and_sex(write, tmp_path):
    write_abide(tmp_path / "north", NORTH)
    sex = SOUTH.table["sex"].map({"M": 0, "F": 1})
    write("south", age=None, age_months=SOUTH.table["age"] * 12, sex=sex)
    cohort = pool(codes="sex=0:M,1:F")  # ABIDE's own code 1 is male
    table = pd.concat([NORTH.table, SOUTH.table])
    assert cohort.people["sex"].tolist() == (table["sex"] == "M").tolist()
    np.testing.assert_allclose(cohort.people["age"], table["age"])
    retained = ns.screen(cohort, ns.Filters(where="age<20"))
    assert len(retained) == (table["age"] < 20).sum()


def test_pool_keeps_sidecar_codes(write):
    write("north", sex=[1, 2] * 4)
    sidecar = {"sex": {"Levels": {"1": "female", "2": "male"}}}
    (write("south", sex=[1, 2] * 4) / "participants.json").write_text(json.dumps(sidecar))
    assert pool(codes="sex=1:M,2:F").people["sex"].tolist() == [1, 0] * 4 + [0, 1] * 4


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"sex": [1, 2] * 4}, {}, "south: .* cannot be read as sex"),
        ({"age": np.arange(200, 208)}, {}, "south: .* cannot be read as age"),
        ({"age": np.arange(84, 116, 4)}, {}, "The unit of age seems to differ"),
        ({"dose": np.arange(1, 9) * 1000}, {"confound": "dose"}, "The unit of dose"),
        ({"dose": np.arange(1, 9) * 1000}, {"target": "dose"}, "The unit of the target"),
        ({"dose": ["low", "high"] * 4}, {"confound": "dose"}, "numbers in the cohort north"),
        ({}, {"confound": "dose"}, "south: .* no column 'dose'"),
        ({}, {"where": "dose>2"}, "south: `where`: there is no column 'dose'"),
        ({}, {"max_fd": 0.2}, "south: `max_fd` needs head motion"),
        ({}, {"site_column": "sight"}, "has no column 'sight'"),
        ({}, {"codes": ["sex=1:M", "hand=1:L"]}, "has no column 'hand'"),
    ],
)
def test_pool_refuses_irreconcilable_columns(write, columns, options, message):
    write("north", age=np.linspace(7, 10, 8), dose=np.arange(1, 9), mean_fd=0.1)
    write("south", **columns)
    with pytest.raises(ns.NeurositeError, match=message):
        pool(**options)


def test_pool_accepts_distant_ages_in_years(write):
    write("north", age=np.linspace(7, 10, 8))
    write("south", age=None, age_years=np.arange(70, 78))
    assert pool().people["age"].max() == 77


def test_pool_with_toml_file(write, tmp_path):
    write("north", sex=[1, 2] * 4)
    (write("south", sex=[1, 2] * 4) / "participants.tsv").rename(tmp_path / "table.tsv")
    (tmp_path / "settings").mkdir()
    (path := tmp_path / "settings/second.toml").write_text(
        'data = "../south"\nname = "second"\nparticipants = "../table.tsv"\n'
        'codes = "sex=1:F,2:M"\nwhere = "site=North"\n'
    )
    cohort = pool(cohort=path, codes="sex=1:M,2:F", where="participant_id!=50001")
    assert cohort.subjects[7:].tolist() == ["second/50002", "second/50005", "second/50006"]
    assert cohort.people["sex"].tolist() == [0, 1] * 3 + [0] + [1, 0, 1]
    assert path in cohort.sources


@pytest.mark.parametrize(
    ("cohort", "message"),
    [
        ("north", "is a scan of two cohorts"),
        ("absent", "absent does not exist"),
        ({"data": "south", "to_atlas": "a.nii"}, "not an option of one cohort"),
        ({"name": "south"}, "names no scans"),
        ({"data": ["south", "south"]}, "have 1 and 2 views"),
        (3, "`cohort` takes paths"),
    ],
)
def test_pool_refuses_invalid_source(write, cohort, message):
    write("north"), write("south")
    with pytest.raises(ns.NeurositeError, match=message):
        pool(cohort=cohort)


def test_pool_names_cohorts_by_distinct_directory(write):
    write("a/scans", study=NORTH), write("b/scans")
    assert set(pool("a/scans", "b/scans").people["pooled_cohort"]) == {"a", "b"}


def test_pool_series_with_matrices(write):
    write("north"), write("south", SOUTH.matrices)
    cohort = pool()
    assert cohort.views[0].kind == "matrix"
    np.testing.assert_allclose(get_edges(cohort), compute_edges(NORTH, SOUTH), atol=1e-5)


def write_named_scans(directory, study, order, names):
    for subject, series in study.scans:
        (directory / f"{subject}.npy").unlink()
        write_tsv(directory / f"{subject}.tsv", series[:, order], [names[i] for i in order])


def test_pool_matches_regions_by_label(write):
    write_named_scans(write("north"), NORTH, [4, 3, 2, 1, 0], NORTH.region_names)
    write_named_scans(write("south"), SOUTH, range(6), SOUTH.region_names)
    expected = compute_edges(NORTH, SOUTH)
    expected[:8, np.triu_indices(6, 1)[1] == 5] = np.nan
    np.testing.assert_allclose(get_edges(pool()), expected, atol=1e-5)


def test_pool_refuses_other_regions(write, tmp_path):
    write("north"), write("south", [series[:, :5] for series in SOUTH.series])
    with pytest.raises(ns.NeurositeError, match=r"have 6 and 5 regions.*`to_atlas`"):
        pool()
    write_named_scans(write("east"), SOUTH, range(6), SOUTH.region_names)
    write_named_scans(write("west"), SOUTH, range(6), [f"Gyrus_{n}" for n in range(6)])
    with pytest.raises(ns.NeurositeError, match="label their regions differently"):
        pool("east", "west")
    write("south")
    first = write_atlas(tmp_path / "first.nii", build_slab_labels([4] * 6))
    second = write_atlas(tmp_path / "second.nii", build_slab_labels([4] * 6, range(6, 0, -1)))
    with pytest.raises(ns.NeurositeError, match="have different atlases"):
        pool(atlas=(first, second))


def test_pool_maps_each_cohort_from_its_atlas(write, tmp_path):
    write_abide(tmp_path / "north", NORTH)
    (tmp_path / "north/Resources").mkdir(exist_ok=True)
    values = list(map(int, read_cohort("north").views[0].regions))
    target = tmp_path / "north/Resources/cc200_roi_atlas.nii.gz"
    write_atlas(target, build_slab_labels([4] * 6, values))
    source = write_atlas(tmp_path / "reversed.nii", build_slab_labels([4] * 6, range(6, 0, -1)))
    write("south", [series[:, ::-1] for series in SOUTH.series])
    for atlases in [(source,), (target, source)]:
        cohort = pool(atlas=atlases, to_atlas=(target,))
        np.testing.assert_allclose(get_edges(cohort), compute_edges(NORTH, SOUTH), atol=1e-5)
        assert cohort.views[0].atlas == target
        assert any(note.startswith("south: The scans were mapped") for note in cohort.notes)


def test_pool_refuses_one_atlas_for_two_parcellations(write, tmp_path):
    names = [f"Mean_{number}" for number in range(1, 7)]
    write_named_scans(write("north"), NORTH, range(6), names)
    write_named_scans(write("south"), SOUTH, range(4), names)
    source = write_atlas(tmp_path / "source.nii", build_slab_labels([4] * 6))
    target = write_atlas(tmp_path / "target.nii", build_slab_labels([8] * 3))
    with pytest.raises(
        ns.NeurositeError, match=r"cohort south: .* 6 regions, which do not match the 4"
    ):
        pool(atlas=(source,), to_atlas=(target,))
    write_named_scans(write("east"), SOUTH, range(5), names)
    assert pool(cohort="east", atlas=(source,), to_atlas=(target,)).region_counts == (3,)


def test_pool_notes_confound_that_one_cohort_lacks(write):
    write("north", mean_fd=0.1), write("south")
    assert [note for note in pool().notes if "has a value of" in note] == [
        "No participant of south has a value of motion, so analyses that need it may omit them."
    ]


def test_pool_tables_of_measures(write):
    write("north"), write("south")
    values = np.random.default_rng(0).normal(2.5, 0.2, (16, 3)).round(4)
    north, south = (
        pd.DataFrame(part, columns=["lh_a", "lh_b", "lh_c"]).assign(subject=NORTH.ids)
        for part in np.split(values, 2)
    )
    cohort = pool(features=north, cohort={"data": "south", "features": south.iloc[::-1, ::-1]})
    np.testing.assert_allclose(cohort.values(cohort.measures[0]), values, rtol=1e-6)
    with pytest.raises(ns.NeurositeError, match="have 1 and 0 tables of measures"):
        pool(features=north)


@pytest.mark.slow
def test_commands_with_cohort(write, command, tmp_path, caplog):
    for seed, name in enumerate(["north", "south", "east", "west"]):
        write(name, study=make_study(24, volume_count=40, seed=seed))
    assert command("evaluate", "north", "--cohort", "south", "--folds", 3, "--out", "run")[0] == 0
    assert pd.read_csv("run/predictions.csv")["subject"].nunique() == 48
    assert (
        "2 pooled cohorts (north, n = 24; south, n = 24)"
        in (tmp_path / "run/report.html").read_text()
    )
    assert command("train", "north", "--cohort", "south", "--out", "a.model")[0] == 0
    assert command("validate", "a.model", "east", "--cohort", "west", "--out", "test")[0] == 0
    assert pd.read_csv("test/predictions.csv")["subject"].nunique() == 48
    pooled, alone = ns.predict("a.model", "east", cohort="west"), ns.predict("a.model", "west")
    np.testing.assert_allclose(pooled["probability"][24:], alone["probability"], rtol=1e-5)
    validation = ns.validate("a.model", "east", training_data=["north", "south"]).run.validation
    assert validation.overlap_check == "people"
    notes = ns.predict("a.model", "south", training_data=["north", "south"])["note"]
    assert notes.str.contains("trained on this scan").all()
    assert "training_data` has" not in caplog.text
    assert command("export", "north", "--cohort", "south", "--out", "edges.csv")[0] == 0
    assert len(ns.load_cohort("edges.csv")) == 48
