"""scikit-learn's estimator checks, on the estimators as users construct them."""

from contextlib import suppress
from unittest import SkipTest

import pytest
from helpers import NEURAL_MODELS, make_fast_model
from sklearn.base import clone
from sklearn.utils.estimator_checks import estimator_checks_generator

import neurosite as ns
from neurosite.cohort.measures import MeasureColumns
from neurosite.models.inputs import FeatureLayout

pytestmark = pytest.mark.filterwarnings("ignore")

# The checks that fit on an `X` with a fixed number of columns. Each is an expected failure for a
# model whose inputs cannot have that width: the edges of a matrix number 1, 3, 6, 10 and so on.
CHECKS_BY_COLUMN_COUNT = {
    2: [
        "check_classifier_data_not_an_array",
        "check_classifiers_classes",
        "check_classifiers_train",
        "check_decision_proba_consistency",
        "check_estimators_fit_returns_self",
        "check_estimators_overwrite_params",
        "check_fit_check_is_fitted",
        "check_fit_idempotent",
        "check_n_features_in",
        "check_readonly_memmap_input",
    ],
    3: [
        "check_dict_unchanged",
        "check_dont_overwrite_parameters",
        "check_estimators_pickle",
        "check_f_contiguous_array_estimator",
        "check_fit2d_predict1d",
        "check_fit_score_takes_y",
        "check_methods_sample_order_invariance",
        "check_methods_subset_invariance",
        "check_pipeline_consistency",
        "check_supervised_y_2d",
    ],
    4: [
        "check_n_features_in_after_fitting",
        "check_positive_only_tag_during_fit",
        "check_regressors_no_decision_function",
    ],
    5: ["check_estimators_dtypes"],
    10: [
        "check_dtype_object",
        "check_regressor_data_not_an_array",
        "check_regressors_int",
        "check_regressors_train",
    ],
}
# These require an accuracy that one epoch cannot reach, so of the neural models only `mlp` runs
# them. `test_model_learns_planted_effect` tests the accuracy of every model.
ACCURACY_CHECKS = ("check_classifiers_train", "check_regressors_train")
NEURAL_SETTINGS = {"epochs": 1, "batch_size": 100, "calibrate": False}
# Settings that make a model smaller, or let its inputs have a width that the checks use.
MODEL_SETTINGS = {
    "confounds": {"numbers": ("age",)},
    "mlp": {"calibrate": True},
    "msainn-log": {"inner_folds": 2},
    "sae": {"augmentation": "off"},
    "vae": {"augmentation": "off"},
    "diagnet": {"augmentation": "off"},
    "heinsfeld": {"pretraining_epochs": 1},
    "cgcn": {"volumes": 2, "channels": 4},
    "population-gcn": {"dropout": 0.0, "hidden_width": 4},
}
ANATOMY = MeasureColumns("anatomy", ("a", "b"))
PHENOTYPES = MeasureColumns("phenotypes", ("age",), ("",))


def list_expected_failures(model):
    inputs = model.get_inputs()
    if inputs.features and len(inputs.keys) == 1 and not model.requires_matrices:
        return []  # it accepts any number of columns
    widths = {FeatureLayout(inputs, (count,)).column_count for count in range(2, 6)}
    return [
        name
        for width, names in CHECKS_BY_COLUMN_COUNT.items()
        if width not in widths
        for name in names
    ]


def run_checks(model, is_regression=False):
    """Assert that each check passes or, if it is an expected failure, fails on the width of X."""
    expected_failures = list_expected_failures(model)
    checks = list(estimator_checks_generator(ns.Regressor(model) if is_regression else model))
    assert len(checks) > 40
    for estimator, check in checks:
        estimator, check_name = clone(estimator), check.func.__name__
        if check_name in expected_failures:
            with pytest.raises((ns.NeurositeError, AssertionError)) as error:
                check(estimator)
            assert "cannot split" in str(error.value.__cause__ or error.value), check_name
            continue
        if model.uses_torch and check_name in ACCURACY_CHECKS:
            if model.name != "mlp":
                continue
            getattr(estimator, "model", estimator).set_params(
                epochs=30, learning_rate=0.01, batch_size=50, patience=None, calibrate=False
            )
        with suppress(SkipTest):  # raised by checks whose optional library is not installed
            check(estimator)


@pytest.mark.slow
@pytest.mark.parametrize("name", ns.MODELS)
@pytest.mark.parametrize("task", ["classifier", "regressor"])
def test_estimator_checks(name, task):
    settings = (NEURAL_SETTINGS if name in NEURAL_MODELS else {}) | MODEL_SETTINGS.get(name, {})
    model = make_fast_model(name, random_state=0, **settings)
    run_checks(model, is_regression=task == "regressor")


@pytest.mark.parametrize(
    "model",
    [
        ns.LogRidge(tables=(ANATOMY,)),
        ns.LogRidge(tables=(ANATOMY,), scans=False),
        ns.LogRidge(tables=(ANATOMY, PHENOTYPES)),
        ns.LogRidge(tables=(PHENOTYPES,)),
        ns.LogRidge(incomplete=True),
        ns.make_model("confounds", numbers=("age", "fiq"), categories=()),
    ],
)
def test_estimator_checks_with_tables(model):
    run_checks(model)
