"""Resolution of the `models`, `settings`, `tune` and `harmonize` arguments to estimators."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from neurosite.models.base import Classifier
from neurosite.models.protocols.configuration import get_setting_names
from neurosite.models.registry import (
    DEFAULT_MODEL,
    MODELS,
    ModelLike,
    check_setting_names,
    resolve_model,
)
from neurosite.models.wrappers.harmonized import Harmonized
from neurosite.models.wrappers.tuned import SettingsGrid, Tuned
from neurosite.support.errors import NeurositeError, format_list

ModelsLike: TypeAlias = "ModelLike | Sequence[ModelLike] | Mapping[str, ModelLike]"


def resolve_models(
    models: ModelsLike,
    settings: Mapping[str, object] | None = None,
    tune: SettingsGrid | None = None,
    harmonize: str | None = None,
    *,
    whole_sites: bool = False,
) -> dict[str, Classifier]:
    """Return unfitted models, keyed by their names in the results.

    Each key of `settings` and `tune` applies to every built-in model that has it. Only a key that
    none has applies to external estimators, in which a name such as `penalty` has another meaning.
    """
    settings, tune = settings or {}, tune or {}
    if harmonize not in (None, "combat"):
        raise NeurositeError(f"`harmonize` takes combat; got {harmonize!r}.")
    resolved = _resolve_named_models(models)
    check_setting_names([*settings, *tune], list(resolved.values()))
    if conflicts := set(settings) & set(tune):
        raise NeurositeError(f"{format_list(conflicts)} cannot be both set and tuned.")

    built_in_names = {key for model in resolved.values() for key in model.get_settings()}
    for name, model in resolved.items():
        valid_names = get_setting_names(model) - (built_in_names - set(model.get_settings()))
        model = model.with_settings(
            **{key: settings[key] for key in settings if key in valid_names}
        )
        grid = {key: list(tune[key]) for key in tune if key in valid_names}
        if harmonize and model.get_inputs().features:
            model = Harmonized(model)
        if grid:
            model = Tuned(model, grid, whole_sites=whole_sites)
            model.candidates()  # validates every value before the run starts
        resolved[name] = model
    return resolved


def check_view_support(
    models: Iterable[Classifier], features: bool, predictor: bool, keep_incomplete: bool
) -> None:
    """Raise `NeurositeError` if a model would ignore a view, or cannot handle a missing one."""
    options = {"features": features, "predictor": predictor, "keep_incomplete": keep_incomplete}
    unsupported = [
        model.name
        for model in models
        if model.get_inputs().features and not model.supports_stacking
    ]
    if unsupported and any(options.values()):
        keywords = format_list(f"`{name}`" for name in options if options[name])
        raise NeurositeError(
            f"{format_list(unsupported)} supports only complete scans, and not {keywords}. "
            f"Use {DEFAULT_MODEL}, or omit the option."
        )


def _resolve_named_models(models: ModelsLike) -> dict[str, Classifier]:
    if isinstance(models, Mapping):
        named = {str(name): resolve_model(model) for name, model in models.items()}
    else:
        named = {}
        for model in map(resolve_model, models if isinstance(models, list | tuple) else [models]):
            existing = named.setdefault(model.name, model)
            if type(existing) is not type(model) or existing.get_params() != model.get_params():
                raise NeurositeError(
                    f"Two different models are called {model.name}. Name them in a dictionary."
                )
    if not named:
        raise NeurositeError(f"No model was chosen. Choose from {format_list(MODELS, 99)}.")
    return named
