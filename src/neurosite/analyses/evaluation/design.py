"""Resolve an evaluation's spec into the models and splits for its cohort."""

from dataclasses import dataclass, replace

from neurosite.analyses.cohorts.preparation import prepare_labeled_cohort
from neurosite.analyses.evaluation.auxiliary_splits import make_half_splits, make_unseen_site_splits
from neurosite.analyses.evaluation.spec import EvaluationSpec
from neurosite.cohort.cohort import Cohort
from neurosite.execution.resources import Resources
from neurosite.io.networks import assign_networks
from neurosite.models.base import Classifier
from neurosite.models.description import PHENOTYPES_SUFFIX
from neurosite.models.linear.confounds import Confounds
from neurosite.models.model_resolution import resolve_models
from neurosite.splits.outer import KFOLD, LEAVE_SITE_OUT, Split, Splits, make_splits
from neurosite.splits.split_files import read_splits
from neurosite.support.errors import NeurositeError
from neurosite.support.progress import logger


@dataclass(frozen=True)
class EvaluationDesign:
    """The screened cohort of a spec, with its configured models and its splits."""

    cohort: Cohort
    models: dict[str, Classifier]
    splits: Splits
    baseline_name: str | None  # the model that was added for comparison, and is not permuted
    unseen_site_splits: tuple[Split, ...]  # for fast models only
    half_splits: tuple[Split, ...]


def build_evaluation_design(spec: EvaluationSpec, resources: Resources) -> EvaluationDesign:
    """Load and screen the cohort of `spec`, and return the design for it."""
    model_options = spec.models, spec.settings, spec.tune, spec.harmonize
    models = resolve_models(*model_options)
    binary_options = {name: getattr(spec, name) for name in ("adapt", "prevalence", "threshold")}
    cohort = prepare_labeled_cohort(spec.cohort, models.values(), resources, binary_options)
    cohort = assign_networks(cohort, spec.networks)
    splits = _resolve_splits(spec, cohort)
    if splits.kind == LEAVE_SITE_OUT:
        models = resolve_models(*model_options, whole_sites=True)
    elif spec.adapt:
        raise NeurositeError("`adapt` is for unseen sites, so it needs `cv='leave-site-out'`.")

    baseline_name, confounds = None, Confounds().for_cohort(cohort)
    varies = (cohort.people[list(confounds.get_inputs().covariates)].nunique() > 1).any()
    if spec.baseline and varies and confounds.name not in models:
        models[baseline_name := confounds.name] = confounds
    return EvaluationDesign(
        cohort,
        _configure_models(models, cohort),
        splits,
        baseline_name,
        make_unseen_site_splits(cohort, splits) if spec.unseen_sites else (),
        make_half_splits(cohort, spec.seed) if spec.stability else (),
    )


def _configure_models(models: dict[str, Classifier], cohort: Cohort) -> dict[str, Classifier]:
    """Return the models configured for `cohort`, without and with any predictors."""
    configured = {}
    for name, model in models.items():
        configured[name] = model.for_cohort(replace(cohort, predictors=()))
        if cohort.predictors and model.supports_stacking:
            configured[name + PHENOTYPES_SUFFIX] = model.for_cohort(cohort)
    return configured


def _resolve_splits(spec: EvaluationSpec, cohort: Cohort) -> Splits:
    has_fold_options = spec.folds is not None or spec.repeats != 1
    if spec.cv is not None and not isinstance(spec.cv, str):
        from neurosite.splits.custom import make_custom_splits

        if has_fold_options or spec.splits is not None:
            raise NeurositeError(
                "This `cv` gives the folds: leave out `folds`, `repeats` and `splits`."
            )
        return make_custom_splits(cohort, spec.cv, spec.groups)
    if spec.groups is not None:
        raise NeurositeError("`groups` is for a custom splitter, given as `cv`.")
    if spec.splits is None:
        return make_splits(cohort, spec.cv or KFOLD, spec.folds, spec.repeats, spec.seed)
    if has_fold_options:
        logger.warning("The folds and repeats are those of `splits`.")
    return read_splits(spec.splits, cohort, spec.cv)
