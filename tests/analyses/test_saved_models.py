import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import (
    SERIALIZABLE_MODELS,
    assign_subject_columns,
    make_fast_model,
    make_small_cohort,
    read_time_series,
    replace_time_series,
    run_cli_subprocess,
    write_cohort,
)
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression

import neurosite as ns
from neurosite.support.tensor_files import read_arrays, write_arrays
from neurosite.targets.calibration import fit_logistic_curve


@pytest.fixture(scope="module")
def cohort():
    return make_small_cohort(people=41)


@pytest.fixture(scope="module")
def new():
    return make_small_cohort(people=12, sample=1)


@pytest.fixture(scope="module")
def saved(cohort, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "ridge.model"
    ns.train(cohort).save(path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in SERIALIZABLE_MODELS]
    + [("log-ridge", {"harmonize": "combat", "tune": {"connectome": ["log", "partial"]}})],
)
def test_saved_model_prediction_is_batch_independent(cohort, new, name, options, tmp_path):
    model = make_fast_model(name)
    trained = ns.train(
        cohort,
        model.with_settings(**{"epochs": 2} if "epochs" in model.get_settings() else {}),
        jobs=1,
        **options,
    )
    trained.save(tmp_path / "model")
    expected, loaded = ns.predict(trained, new), ns.load_model(tmp_path / "model")
    assert expected["probability"].nunique() > 1
    pd.testing.assert_frame_equal(ns.predict(loaded, new), expected)
    single = ns.predict(loaded, new.take([7]))["probability"].item()
    assert single == pytest.approx(expected["probability"][7], abs=1e-5)

    X = ns.feature_matrix(new, loaded.classifier)
    importance = [candidate.classifier.edge_importance(X) for candidate in (trained, loaded)]
    np.testing.assert_array_equal(*importance)
    assert (importance[0] is None) == (name == "confounds")

    arrays, header, _ = read_arrays(tmp_path / "model")
    assert not any(subject in json.dumps(header) for subject in cohort.subjects)
    edges = ns.feature_matrix(cohort, ns.make_model("svm"))
    assert arrays.pop("scan_hashes.0").dtype == np.uint64
    for array in arrays.values():
        assert not {41, 91} <= set(array.shape)  # neither scans nor a basis of them
        # No dual weights. The bias of the VAE's decoder has a unit for each training dimension.
        assert array.shape != (41,) or name == "vae"
        assert not any(row[:8].tobytes() in array.tobytes() for row in edges)


@pytest.mark.slow
def test_train_and_predict_commands_without_table(cohort, new, tmp_path):
    data, scans = (
        write_cohort(cohort, tmp_path / "a/data"),
        write_cohort(new, tmp_path / "b/new", table=False),
    )
    model = tmp_path / "sae.model"
    assert (
        run_cli_subprocess(
            "train", data, "--model", "sae", "--set", "epochs=2", "--out", model
        ).returncode
        == 0
    )
    assert run_cli_subprocess("predict", model, scans, "--out", tmp_path / "p.csv").returncode == 0
    table = pd.read_csv(tmp_path / "p.csv")
    assert list(table) == ["subject", "probability", "predicted", "note"]
    in_process = ns.train(ns.load_cohort(data), "sae", settings={"epochs": 2})
    np.testing.assert_allclose(
        table["probability"], ns.predict(in_process, scans)["probability"], atol=1e-4
    )
    single = ns.predict(model, scans / "sub-003.tsv")
    assert single["probability"].item() == pytest.approx(table["probability"][2], abs=1e-5)


@pytest.mark.slow
def test_network_probabilities_are_calibrated():
    simulation_options = {"people": 800, "regions": 12, "effect": 0.5}
    trained = ns.train(
        ns.simulate(**simulation_options),
        "mlp",
        settings={"epochs": 30, "learning_rate": 3e-3, "batch_size": 64},
        jobs=1,
    )
    fresh = ns.simulate(**simulation_options | {"people": 2000}, sample=1)
    X = ns.feature_matrix(fresh, trained.classifier)
    assert fit_logistic_curve(trained.classifier.decision_function(X), fresh.labels)[0] < 0.7
    assert 0.7 < fit_logistic_curve(trained.decision_function(X), fresh.labels)[0] < 1.4


def rewrite_header(path, **changes):
    arrays, header, _ = read_arrays(path)
    write_arrays(path, arrays, header | changes)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda p: p.write_bytes(p.read_bytes()[:-5]), "cut short"),
        (lambda p: p.write_bytes(p.read_bytes()[:-5] + b"12345"), "checksum"),
        (lambda p: p.write_bytes(p.read_bytes().replace(b"patient", b"Patient")), "checksum"),
        (lambda p: p.write_bytes(b""), "not a neurosite model"),
        (lambda p: p.write_bytes(pickle.dumps({"weights": 1})), "not a neurosite model"),
        (lambda p: save_file({"w": np.ones(3)}, p), "not a neurosite model"),
        (lambda p: rewrite_header(p, card={}), "not a neurosite model"),
        (lambda p: rewrite_header(p, neurosite_model_format=99), "newer neurosite"),
        (lambda p: p.unlink(), "no model file"),
    ],
)
def test_load_model_refuses_invalid_file(saved, tmp_path, corrupt, message):
    path = tmp_path / "copy"
    path.write_bytes(saved.read_bytes())
    corrupt(path)
    with pytest.raises(ns.NeurositeError, match=message) as error:
        ns.load_model(path)
    assert str(path) in str(error.value)


def test_save_refuses_existing_file_and_custom_estimator(cohort, saved, tmp_path):
    with pytest.raises(ns.NeurositeError, match="overwrite=True"):
        ns.load_model(saved).save(saved)
    with pytest.raises(ns.NeurositeError, match="holds no code"):
        ns.train(cohort, LogisticRegression(), jobs=1).save(tmp_path / "custom")


@pytest.mark.slow
def test_predict_matches_regions_and_views_by_name(cohort, new):
    labels, order = [f"area{n}" for n in range(14)], np.random.default_rng(0).permutation(14)

    def build_two_views(source, columns=slice(None), names=labels):
        scans = read_time_series(source)
        regions = {"view0": np.array(names)[columns].tolist(), "view1": list("abcde")}
        return replace_time_series(
            source, [s[:, columns] for s in scans], [s[:, 3:8] for s in scans], regions=regions
        )

    trained = ns.train(build_two_views(cohort))
    expected = ns.predict(trained, build_two_views(new))["probability"]
    shuffled = build_two_views(new, order)
    shuffled = type(shuffled)(**vars(shuffled) | {"views": shuffled.views[::-1]})
    np.testing.assert_allclose(ns.predict(trained, shuffled)["probability"], expected, atol=1e-5)
    for data, message in [
        (build_two_views(new, slice(13)), "has 13 regions"),
        (build_two_views(new, names=["other", *labels[1:]]), "lacks regions.*area0"),
        (new, "takes 2 view"),
    ]:
        with pytest.raises(ns.NeurositeError, match=message):
            ns.predict(trained, data)


def test_predict_omits_table_row_without_scan(cohort, new, tmp_path):
    model = ns.train(ns.load_cohort(write_cohort(cohort, tmp_path / "training")))
    data = write_cohort(new, tmp_path / "new")
    first_scan, *other_scans = sorted(data.glob("sub-*"))
    first_scan.unlink()
    assert ns.predict(model, data)["subject"].tolist() == [path.stem for path in other_scans]


def test_predict_gives_reason_for_unusable_scan(saved, new):
    scans = read_time_series(new)
    scans[0], scans[1] = scans[0][:4], scans[1] * 0 + 1
    scans[2][:, 0] = 0
    table = (
        ns.predict(saved, replace_time_series(new, scans)).set_index("subject").loc[new.subjects]
    )
    assert (
        table["probability"].isna().tolist()
        == table["predicted"].isna().tolist()
        == [True] * 2 + [False] * 10
    )
    for row, phrase in enumerate(["fewer than 10 volumes", "flat or missing", "1 region is"]):
        assert phrase in table["note"].iloc[row]


def test_predict_with_combat_requires_site(cohort, new):
    trained = ns.train(cohort, harmonize="combat")
    with pytest.raises(ns.NeurositeError, match="needs each participant's site"):
        ns.predict(trained, ns.cohort_from_arrays(read_time_series(new)))
    table = ns.predict(trained, assign_subject_columns(new, site="elsewhere"))
    assert table["probability"].notna().all()
    assert table["note"].str.contains("site not seen").all()
