from .analyses.cohorts.loading import load_cohort as load_cohort
from .analyses.cohorts.preparation import (
    feature_matrix as feature_matrix,
    feature_names as feature_names,
)
from .analyses.comparison.run import compare as compare
from .analyses.contrast.run import contrast as contrast
from .analyses.evaluation.run import evaluate as evaluate
from .analyses.export.run import connectomes as connectomes, export as export
from .analyses.prediction.run import predict as predict
from .analyses.reporting import write_report as write_report
from .analyses.reproduction.run import reproduce as reproduce
from .analyses.rerun.run import run_analysis as run_analysis
from .analyses.training.run import (
    TrainedModel as TrainedModel,
    load_model as load_model,
    train as train,
)
from .analyses.validation.run import validate as validate
from .cohort.cohort import Cohort as Cohort
from .datasets.download import fetch_abide as fetch_abide, fetch_abide2 as fetch_abide2
from .datasets.simulation import Simulation as Simulation, simulate as simulate
from .io.arrays import cohort_from_arrays as cohort_from_arrays
from .models.base import Classifier as Classifier, EdgeClassifier as EdgeClassifier
from .models.classical.cpm import CPM as CPM
from .models.classical.extra_trees import ExtraTreesSVM as ExtraTreesSVM
from .models.classical.forest import RandomForest as RandomForest
from .models.classical.mida import MIDA as MIDA
from .models.classical.svm import LinearSVM as LinearSVM
from .models.classical.tangent import Tangent as Tangent
from .models.external import External as External
from .models.linear.confounds import Confounds as Confounds
from .models.linear.log_ridge import LogRidge as LogRidge
from .models.neural.autoencoders import (
    DiagNet as DiagNet,
    FScoreAutoencoder as FScoreAutoencoder,
    Heinsfeld as Heinsfeld,
    SAENet as SAENet,
    SparseAutoencoder as SparseAutoencoder,
    VariationalAutoencoder as VariationalAutoencoder,
)
from .models.neural.base import NetworkClassifier as NetworkClassifier
from .models.neural.cgcn import CGCN as CGCN
from .models.neural.custom import TorchModel as TorchModel
from .models.neural.log_msainn import LogMSAINN as LogMSAINN
from .models.neural.matrix_networks import (
    BrainNetCNN as BrainNetCNN,
    BrainNetworkTransformer as BrainNetworkTransformer,
    RowTransformer as RowTransformer,
)
from .models.neural.msainn import (
    CNN1D as CNN1D,
    CNN2D as CNN2D,
    MLP as MLP,
    MSAINN as MSAINN,
    MSAINNCNN2D as MSAINNCNN2D,
    MSAINNMLP as MSAINNMLP,
)
from .models.neural.population_gcn import PopulationGCN as PopulationGCN
from .models.registry import MODELS as MODELS, make_model as make_model
from .models.regressor import Regressor as Regressor
from .models.wrappers.harmonized import Harmonized as Harmonized
from .models.wrappers.tuned import Tuned as Tuned
from .quality.filters import Filters as Filters
from .quality.screening import screen as screen
from .results.comparison import Comparison as Comparison
from .results.contrast import Contrast as Contrast, load_contrast as load_contrast
from .results.result import Result as Result, load_result as load_result
from .splits.splitters import (
    LeaveSiteOut as LeaveSiteOut,
    SiteStratifiedKFold as SiteStratifiedKFold,
    WithinSiteKFold as WithinSiteKFold,
)
from .support.errors import NeurositeError as NeurositeError
from .support.version import __version__ as __version__
