"""A fitted model with its card, and their file."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from neurosite.cohort.cohort import Cohort
from neurosite.features.store import FeatureStore
from neurosite.io.parcellations import LabelVolume, Parcellation
from neurosite.io.size_limits import check_downloaded
from neurosite.models.base import Classifier
from neurosite.models.description import PHENOTYPES_SUFFIX
from neurosite.models.neural.custom import is_torch_module
from neurosite.models.protocols.serialization import get_state, load_state
from neurosite.models.registry import MODELS, make_model
from neurosite.models.wrappers.harmonized import Harmonized
from neurosite.quality.row_hashes import RowHasher
from neurosite.results.migrations import migrate_model
from neurosite.results.model_card import ModelCard
from neurosite.support.arrays import Floats
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike, check_inputs_not_overwritten, check_output_file
from neurosite.support.records import Record
from neurosite.support.tensor_files import Arrays, read_arrays, write_arrays
from neurosite.targets import Target

MODEL_FORMAT = 3
MODEL_PREFIX, MEAN_EDGES_PREFIX, HASHES_PREFIX, GRIDS_PREFIX = (
    "model.",
    "typical_edges.",
    "scan_hashes.",
    "hash_grids.",
)
VOXELS_PREFIX, AFFINES_PREFIX = "atlas_voxels.", "atlas_affines."  # then view and volume indices


class ModelFileHeader(Record):
    neurosite_model_format: int
    model: str
    settings: dict[str, object]
    harmonized: bool
    card: ModelCard


@dataclass(frozen=True, eq=False, repr=False)
class SavedModel:
    """A fitted estimator with its `ModelCard`, as `train` and `load_model` return it."""

    classifier: Classifier
    card: ModelCard
    typical_edges: list[Floats]
    scan_hashes: list[np.ndarray]  # by view, then by table of measures; may be empty
    sources: tuple[Path, ...] = ()  # the training inputs, which `save` must not replace
    path: Path | None = None  # the file from which it was loaded
    row_hashers: tuple[RowHasher, ...] = ()  # by table of measures; may be empty
    atlases: dict[int, Parcellation] = field(default_factory=dict)  # by view index, where known

    def __repr__(self) -> str:
        return f"<{self.name} trained on {self.card.training.people} participants>"

    @property
    def predictors(self) -> tuple[str, ...]:
        """The phenotypes that the model takes as well as brain data."""
        names = (name for table in self.card.tables if not table.is_brain for name in table.columns)
        return tuple(dict.fromkeys(names))

    @property
    def name(self) -> str:
        return self.classifier.name + PHENOTYPES_SUFFIX * bool(self.predictors)

    @property
    def target(self) -> Target:
        return self.card.target

    def build_feature_matrix(self, cohort: Cohort, feature_store: FeatureStore) -> Floats:
        """Return `X` for `decision_function`, with missing edges treated as in training.

        Parameters
        ----------
        cohort : Cohort
        feature_store : FeatureStore

        Returns
        -------
        ndarray of shape (subjects, features)
        """
        inputs, zero_fill = self.classifier.get_inputs(), self.card.missing_edges == "zero"
        features = tuple(replace(feature, zero_fill=zero_fill) for feature in inputs.features)
        return replace(inputs, features=features).build_matrix(cohort, feature_store)

    def decision_function(self, X: Floats) -> Floats:
        """Return calibrated log-odds or predicted values for `X` from `build_feature_matrix`.

        Parameters
        ----------
        X : ndarray of shape (subjects, features)

        Returns
        -------
        ndarray
            A row for each subject.
        """
        slope, intercept, *_ = self.card.curve
        return np.asarray(slope * self.classifier.decision_function(X) + intercept)

    def columns(
        self, calibrated: Floats, threshold: float | None = None, sites: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Return the columns of `predictions.csv`. A score is `calibrated` minus the prior.

        Parameters
        ----------
        calibrated : ndarray
            The output of `decision_function`.
        threshold : float, optional
            The probability from which a subject is positive.
        sites : ndarray of str, optional
            Prediction intervals are wider at sites that were not in training.

        Returns
        -------
        dict of str to ndarray
        """
        return self.target.to_columns(*self.card.forecast(calibrated, threshold, sites))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to one file of arrays and JSON, which `load_model` opens.

        Parameters
        ----------
        path : path
            The file to write.
        overwrite : bool
            Whether to replace an existing file.
        """
        check_inputs_not_overwritten([path := Path(path)], self.sources)
        check_output_file(path, overwrite=overwrite)
        classifier = self.classifier
        model = classifier.inner_model if isinstance(classifier, Harmonized) else classifier
        if MODELS.get(model.name) is not type(model) or any(
            map(is_torch_module, model.get_settings().values())
        ):
            raise NeurositeError(
                f"Cannot save {path}: a model file holds no code, so it cannot hold your own "
                "estimator or module. Keep using this model from Python."
            )
        arrays = {MODEL_PREFIX + name: values for name, values in get_state(classifier).items()}
        arrays |= {
            f"{MEAN_EDGES_PREFIX}{view}": edges for view, edges in enumerate(self.typical_edges)
        }
        arrays |= {f"{HASHES_PREFIX}{view}": hashes for view, hashes in enumerate(self.scan_hashes)}
        arrays |= {
            f"{GRIDS_PREFIX}{index}": hasher.grid for index, hasher in enumerate(self.row_hashers)
        }
        for view, atlas in self.atlases.items():
            for index, volume in enumerate(atlas.volumes):
                arrays[f"{VOXELS_PREFIX}{view}.{index}"] = volume.voxels
                arrays[f"{AFFINES_PREFIX}{view}.{index}"] = volume.affine
        header = ModelFileHeader(
            MODEL_FORMAT, model.name, model.get_settings(), model is not classifier, self.card
        )
        write_arrays(path, arrays, header)

    @staticmethod
    def resolve(model: "SavedModel | PathLike") -> "SavedModel":
        """Return `model`, loading it first if it is a path.

        Parameters
        ----------
        model : TrainedModel or path

        Returns
        -------
        TrainedModel
        """
        return model if isinstance(model, SavedModel) else SavedModel.read(Path(model))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load a model file, migrating it if its format is older.

        Parameters
        ----------
        path : Path

        Returns
        -------
        TrainedModel
        """
        check_downloaded(path)
        if not path.is_file():
            raise NeurositeError(f"There is no model file {path}. Train a model to make one.")
        try:
            arrays, content, is_intact = read_arrays(path)
            if (version := content["neurosite_model_format"]) in range(1, MODEL_FORMAT + 1):
                content, is_intact = migrate_model(content, arrays, is_intact)
                if not is_intact:
                    raise ValueError("its checksum does not match")
                return replace(
                    cls._from_arrays(arrays, ModelFileHeader.from_json(content)), path=path
                )
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
            raise NeurositeError(
                f"{path} is not a neurosite model, or is cut short or damaged ({error}). "
                "Copy it again, or train the model again."
            ) from error
        raise NeurositeError(
            f"{path} is a model of format {version}, from a newer neurosite; this one reads up to "
            f"{MODEL_FORMAT}. Upgrade neurosite."
        )

    @classmethod
    def _from_arrays(cls, arrays: Arrays, header: ModelFileHeader) -> Self:
        region_counts = tuple(len(view.regions) for view in header.card.views)
        model = make_model(header.model, **header.settings)
        if model.supports_stacking:
            card = header.card
            model.set_params(
                tables=card.tables, scans=bool(region_counts), incomplete=card.incomplete
            )
        classifier = Harmonized(model) if header.harmonized else model
        state = {name.removeprefix(MODEL_PREFIX): values for name, values in arrays.items()}
        load_state(classifier.set_params(regions=region_counts), state, header.card.target)
        typical_edges = [arrays[f"{MEAN_EDGES_PREFIX}{view}"] for view in range(len(region_counts))]
        hashers = tuple(map(RowHasher, _list_arrays(arrays, GRIDS_PREFIX)))
        hashes = _list_arrays(arrays, HASHES_PREFIX)
        atlases = {}
        for view, region_count in enumerate(region_counts):
            if voxels := _list_arrays(arrays, f"{VOXELS_PREFIX}{view}."):
                affines = _list_arrays(arrays, f"{AFFINES_PREFIX}{view}.")
                atlases[view] = Parcellation(tuple(map(LabelVolume, voxels, affines)), region_count)
        return cls(
            classifier, header.card, typical_edges, hashes, row_hashers=hashers, atlases=atlases
        )


def _list_arrays(arrays: Arrays, prefix: str) -> list[np.ndarray]:
    """Return the arrays whose names are `prefix` and an index, in the order of the indices."""
    count = sum(name.startswith(prefix) for name in arrays)
    return [arrays[f"{prefix}{index}"] for index in range(count)]
