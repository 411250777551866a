"""`analysis.toml` is written with every result, and `run_analysis` repeats it."""

import logging
import shutil
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import make_small_cohort, write_cohort
from sklearn.svm import SVC

import neurosite as ns
from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.analyses.recording import build_record
from neurosite.analyses.registry import ANALYSES
from neurosite.analyses.rerun.reading import read_analysis_file
from neurosite.analyses.rerun.schema import get_field_types
from neurosite.analyses.spec import UNSERIALIZABLE_KEY
from neurosite.io.options import OPTION_SPECS

FAST = {"folds": 2, "baseline": False, "unseen_sites": False, "jobs": 1}
HEADER = 'analysis = "evaluate"\n'


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory = write_cohort(make_small_cohort(), tmp_path_factory.mktemp("rerun") / "scans é")
    table = pd.read_csv(directory / "participants.tsv", sep="\t")
    table.assign(stage=np.resize(["a", "b", "c", "a"], len(table))).to_csv(
        directory / "participants.tsv", sep="\t", index=False
    )
    return directory


@pytest.fixture(scope="module")
def recorded(data, tmp_path_factory):
    cohort = ns.load_cohort(data, participants=data / "participants.tsv", where="age>9")
    return ns.evaluate(cohort, seed=3, out=tmp_path_factory.mktemp("recorded"), **FAST).folder


def parse_spec_record(spec):
    return tomllib.loads(build_record("evaluate", spec, "fingerprint"))


def assert_same_file(first, second, name="predictions.csv"):
    assert (first / name).read_bytes() == (second / name).read_bytes()


def test_build_record_lists_every_read_option(data, monkeypatch):
    monkeypatch.chdir(data.parent)
    conditions = ["age>9"]
    cohort = ns.load_cohort(data.name, where=conditions, max_fd=5)
    monkeypatch.chdir(data)
    conditions.append("age<20")
    text = build_record("evaluate", EvaluationSpec(cohort), "fingerprint")
    content = tomllib.loads(text)
    expected = {"data": str(data), "where": ["age>9"], "max_fd": 5, "abide_subset": "papers"}
    assert expected.items() <= content["cohort"].items()
    assert (content["cv"], content["folds"]) == ("kfold", 10)
    assert set(OPTION_SPECS) <= set(text.replace(",", " ").replace(".", " ").split())


def modify_label_in_place(cohort):
    cohort.people.loc[0, "label"] = 1 - cohort.people.loc[0, "label"]
    return cohort


@pytest.mark.parametrize(
    "modify",
    [
        lambda cohort: cohort.take(np.arange(40)),
        lambda cohort: ns.screen(cohort, ns.Filters(where="age>9")),
        lambda cohort: replace(cohort, confounds=("age",)),
        modify_label_in_place,
    ],
)
def test_build_record_names_modified_cohort(data, modify):
    content = parse_spec_record(EvaluationSpec(modify(ns.load_cohort(data))))
    assert list(content["cohort"]) == [UNSERIALIZABLE_KEY]


@pytest.mark.parametrize("name", ANALYSES)
def test_get_field_types_resolves_every_spec(name):
    assert get_field_types(ANALYSES[name].spec_type)


def test_read_analysis_file_accepts_recorded_values(data, tmp_path):
    spec = EvaluationSpec(
        ns.load_cohort(data, glob="*.tsv", missing_value=[-9, "x"], max_fd=float("inf")),
        {name: ns.make_model(name) for name in ns.MODELS},
        groups=np.arange(48),
        settings={"depth": None},
        tune={"penalty": [None, 1.5]},
    )
    (tmp_path / "a.toml").write_text(build_record("evaluate", spec, ""), "utf-8")
    (call,) = read_analysis_file(tmp_path / "a.toml").calls
    restored, expected = EvaluationSpec.from_dict(call).to_dict(), spec.to_dict()
    assert restored | {"cohort": None} == expected | {"cohort": None}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('cohort = "x"', "'analysis' must be one of evaluate.*it is missing"),
        ('analysis = "evalute"', "got 'evalute'"),
        ("analysis = evaluate", "not a TOML file"),
        (HEADER, "The key 'cohort' is missing"),
        (HEADER + "fold = 3", "no key 'fold'. Did you mean folds"),
        (HEADER + "max_fd = 0.2", r"Move it to the table \[cohort\]"),
        (HEADER + "[cohort]\nmaxfd = 0.2", "no key 'cohort.maxfd'. Did you mean max_fd"),
        (HEADER + "[cohort]\nis_pooled = true", "no key 'cohort.is_pooled'"),
        (HEADER + "[provenance]\nseed = 1", "no key 'provenance.seed'"),
        (HEADER + '[provenance.libraries]\ncv = "kfold"', "no key 'provenance.libraries.cv'"),
        (HEADER + 'folds = "5"', "'folds' takes an integer; got '5'"),
        (HEADER + "seed = true", "'seed' takes an integer; got True"),
        (HEADER + 'baseline = "false"', "'baseline' takes true or false"),
        (HEADER + "models = [1]", "'models' takes a string"),
        (HEADER + "tune = {penalty = 1}", "'tune' takes a table of arrays"),
        (HEADER + '[cohort]\nmax_fd = "0.2"', "'cohort.max_fd' takes a number"),
        (HEADER + '[cohort]\nabide_subset = "some"', "one of 'papers'"),
        (HEADER + "[cohort.simulate]\npeople = 1.5", "'cohort.simulate.people' takes an integer"),
        (HEADER + 'cohort = "x"\nmodels = {__model__ = "os.system"}', "no model 'os.system'"),
    ],
)
def test_run_analysis_rejects_invalid_file(tmp_path, text, message):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(ns.NeurositeError, match=message):
        ns.run_analysis(tmp_path / "a.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [[], ["--label-column", "stage", "--classes", "a,b,c"], ["--target", "age"]],
    ids=["binary", "multiclass", "continuous"],
)
def test_run_command_repeats_evaluation(command, data, tmp_path, options):
    first, second = tmp_path / "first", tmp_path / "second"
    common = ["--no-report", "--jobs", 1]
    arguments = ["--folds", 2, "--seed", 5, "--where", "age>9", "--no-unseen-sites", *options]
    assert not command("evaluate", data, "--out", first, *arguments, *common)[0]
    assert not command("run", first / "analysis.toml", "--out", second, *common)[0]
    assert_same_file(first, second)
    assert_same_file(first, second, "analysis.toml")


@pytest.mark.slow
def test_run_analysis_reads_moved_data(recorded, data, tmp_path, caplog):
    moved = shutil.copytree(data, tmp_path / "new" / data.name)
    with caplog.at_level(logging.INFO):
        ns.run_analysis(recorded, tmp_path / "out", replace_path={data.parent: moved.parent})
    assert_same_file(recorded, tmp_path / "out")
    assert "The data are the same" in caplog.text
    cohort = tomllib.loads((tmp_path / "out/analysis.toml").read_text("utf-8"))["cohort"]
    assert (cohort["data"], cohort["participants"]) == (str(moved), str(moved / "participants.tsv"))
    with pytest.raises(ns.NeurositeError, match="no path in"):
        ns.run_analysis(recorded, tmp_path / "out", replace_path={"/absent": moved})


@pytest.mark.slow
def test_run_analysis_warns_of_other_data_and_version(recorded, data, tmp_path, caplog):
    changed = shutil.copytree(data, tmp_path / "changed")
    for scan in changed.glob("sub-00*.tsv"):
        scan.write_text("".join(scan.read_text().splitlines(keepends=True)[:-1]))
    text = (recorded / "analysis.toml").read_text("utf-8")
    (tmp_path / "a.toml").write_text(text.replace(f'"{ns.__version__}"', '"0.0.1"'), "utf-8")
    ns.run_analysis(
        tmp_path / "a.toml", tmp_path / "out", data=changed, overrides={"participants": None}
    )
    assert "The data differ" in caplog.text
    assert f"neurosite 0.0.1 (now {ns.__version__})" in caplog.text


@pytest.mark.slow
def test_run_analysis_requires_unrecorded_objects(tmp_path):
    cohort, model = make_small_cohort(), SVC(kernel="linear")
    ns.evaluate(cohort, model, **FAST).save(tmp_path / "first")
    with pytest.raises(ns.NeurositeError, match=r"'models' was a Python object .*SVC"):
        ns.run_analysis(tmp_path / "first", tmp_path / "second", data=cohort)
    ns.run_analysis(
        tmp_path / "first", tmp_path / "second", data=cohort, overrides={"models": model}, jobs=1
    )
    assert_same_file(tmp_path / "first", tmp_path / "second")


@pytest.mark.slow
def test_run_analysis_repeats_extended_run(tmp_path):
    cohort, first = ns.simulate(people=40, sites=2, regions=8), tmp_path / "first"
    ns.evaluate(cohort, ["log-ridge", "svm"], out=first, **FAST)
    ns.evaluate(cohort, "log-ridge", settings={"penalty": 7}, out=first, overwrite=True, **FAST)
    result = ns.run_analysis(first, tmp_path / "second", jobs=1)
    assert list(result.metrics) == ["log-ridge", "svm"]
    assert_same_file(first, result.folder)


@pytest.mark.slow
def test_run_analysis_repeats_other_analyses(recorded, data, tmp_path, caplog):
    ns.contrast(ns.load_cohort(data, where="age>9"), permutations=49, out=tmp_path / "contrast")
    other = ns.evaluate(ns.load_cohort(data, where="age>9"), "svm", seed=3, **FAST)
    ns.compare([recorded, other.save(tmp_path / "svm")], out=tmp_path / "compare")
    (tmp_path / "train.toml").write_text(f"analysis = 'train'\ncohort = '{data}'", "utf-8")
    ns.run_analysis(tmp_path / "train.toml", tmp_path / "a.model", jobs=1)
    new_data = write_cohort(make_small_cohort(sample=1), tmp_path / "new")
    model = ns.load_model(tmp_path / "a.model")
    ns.validate(model, new_data, where="age>9", out=tmp_path / "validate")
    ns.validate(model, ns.load_cohort(new_data, where="age>9"), out=tmp_path / "validate-cohort")
    for name, file in [
        ("contrast", "edges.csv"),
        ("compare", "comparisons.csv"),
        ("validate", "predictions.csv"),
        ("validate-cohort", "predictions.csv"),
    ]:
        ns.run_analysis(tmp_path / name, tmp_path / f"{name}-again")
        assert_same_file(tmp_path / name, tmp_path / f"{name}-again", file)
    assert "differ" not in caplog.text


def test_run_analysis_keeps_own_file_in_output_directory(data, tmp_path):
    shutil.copytree(data, tmp_path / "scans")
    (tmp_path / "analysis.toml").write_text(text := HEADER + 'cohort = "scans"')
    with pytest.raises(ns.NeurositeError, match=r"holds analysis\.toml from something else"):
        ns.run_analysis(tmp_path / "analysis.toml", tmp_path)
    assert (tmp_path / "analysis.toml").read_text() == text
