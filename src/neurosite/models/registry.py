"""The registry of models by name, and the conversion of user input to a model."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from sklearn.base import BaseEstimator

from neurosite.models.base import Classifier
from neurosite.models.classical.cpm import CPM
from neurosite.models.classical.extra_trees import ExtraTreesSVM
from neurosite.models.classical.forest import RandomForest
from neurosite.models.classical.mida import MIDA
from neurosite.models.classical.svm import LinearSVM
from neurosite.models.classical.tangent import Tangent
from neurosite.models.external import External
from neurosite.models.linear.confounds import Confounds
from neurosite.models.linear.log_ridge import LogRidge
from neurosite.models.neural import autoencoders, msainn
from neurosite.models.neural.cgcn import CGCN
from neurosite.models.neural.custom import TorchModel, is_torch_module
from neurosite.models.neural.log_msainn import LogMSAINN
from neurosite.models.neural.matrix_networks import (
    BrainNetCNN,
    BrainNetworkTransformer,
    RowTransformer,
)
from neurosite.models.neural.population_gcn import PopulationGCN
from neurosite.models.protocols.configuration import get_setting_names
from neurosite.models.regressor import Regressor
from neurosite.models.settings import check_settings
from neurosite.support.errors import NeurositeError, format_list

if TYPE_CHECKING:
    from torch import nn

ModelLike: TypeAlias = "str | BaseEstimator | nn.Module"
DEFAULT_MODEL = LogRidge.name
MODEL_FAMILIES: dict[str, tuple[type[Classifier], ...]] = {
    "Recommended": (LogRidge, LogMSAINN),
    "Without brain data": (Confounds,),
    "MS-AINN, and its encoders alone": (
        *(msainn.MSAINN, msainn.MSAINNMLP, msainn.MSAINNCNN2D),
        *(msainn.CNN1D, msainn.MLP, msainn.CNN2D),
    ),
    "Autoencoders": (
        *(autoencoders.SparseAutoencoder, autoencoders.VariationalAutoencoder),
        *(autoencoders.DiagNet, autoencoders.SAENet, autoencoders.Heinsfeld),
        autoencoders.FScoreAutoencoder,
    ),
    "Transformers and graph networks": (
        *(BrainNetworkTransformer, RowTransformer, BrainNetCNN),
        *(PopulationGCN, CGCN),
    ),
    "Classical": (LinearSVM, RandomForest, ExtraTreesSVM, CPM, Tangent, MIDA),
}
MODELS = {model.name: model for family in MODEL_FAMILIES.values() for model in family}


def make_model(name: str, **settings: object) -> Classifier:
    """Create an unfitted model by its name on the command line.

    Parameters
    ----------
    name : str
        A key of `MODELS`.
    **settings
        The parameters of that model's class. An unknown one is an error.

    Returns
    -------
    Classifier

    Examples
    --------
    >>> import neurosite as ns
    >>> ns.make_model("msainn", alpha=0.01)
    MSAINN(alpha=0.01)
    """
    if name not in MODELS:
        raise NeurositeError(f"There is no model {name!r}. Choose from {format_list(MODELS, 99)}.")
    model = MODELS[name]()
    check_setting_names(set(settings) - set(model.get_params()), [model])
    return model.with_settings(**settings)


def resolve_model(model: ModelLike) -> Classifier:
    """Convert a name, a scikit-learn estimator or a PyTorch module to a `Classifier`."""
    if isinstance(model, str):
        return make_model(model)
    if isinstance(model, Regressor):
        return resolve_model(model.model)
    if is_torch_module(model):
        return TorchModel(model)
    if not hasattr(model, "get_params") or isinstance(model, type):
        raise NeurositeError(
            f"Expected a model's name, a scikit-learn estimator or a PyTorch module; got {model}."
        )
    classifier = model if isinstance(model, Classifier) else External(model)
    check_settings(classifier)
    return classifier


def check_setting_names(names: Iterable[str], models: list[Classifier]) -> None:
    valid = {name for model in models for name in get_setting_names(model)}
    if unknown := [name for name in names if name not in valid]:
        model_names = format_list(model.name for model in models)
        raise NeurositeError(
            f"There is no setting {format_list(unknown)} for {model_names}. "
            f"Choose from {format_list(sorted(valid), 99)}."
        )
