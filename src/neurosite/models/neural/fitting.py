"""Train the network of a `NetworkClassifier` on its device."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.base import EpochCallback
from neurosite.models.neural.devices import resolve_device, to_tensor, use_seeded_generators
from neurosite.models.neural.hyperparameters import Hyperparameters
from neurosite.models.neural.inference import expand_first_layer, export_weights
from neurosite.models.neural.losses import compute_ranking_error
from neurosite.models.neural.recipes.supervised import TrainingContext
from neurosite.models.neural.trainer import Trainer
from neurosite.models.row_span import InputSize, InputSpace, build_smallest_space
from neurosite.support.arrays import Floats

if TYPE_CHECKING:
    from neurosite.models.neural.base import NetworkClassifier


def fit_network(
    model: "NetworkClassifier",
    X: Floats,
    sample: SubjectMetadata,
    validation: tuple[Floats, np.ndarray] | None,
    callback: EpochCallback | None,
    rng: np.random.Generator,
) -> tuple[dict[str, np.ndarray], int]:
    """Train a new network. Return its weights, and the input width at which it trained."""
    device, target = resolve_device(model.device), sample.target
    edges = model.build_network_input(X)
    uses_row_span = model.supports_row_span and not model.full_width
    space = build_smallest_space(edges, rng) if uses_row_span else InputSpace(edges)
    with use_seeded_generators(int(rng.integers(2**62)), device) as lease:
        network = model._build_network(InputSize(space.width, space.full_width)).to(device)

        @torch.no_grad()
        def predict(inputs: Tensor) -> Tensor:
            return torch.cat([network(rows) for rows in inputs.split(network.inference_batch_size)])

        def prepare_inputs(rows: Floats) -> Tensor:
            coordinates = space.project_rows(model.build_network_input(rows))
            return network.arrange_inputs(to_tensor(coordinates, device))

        def compute_scores(inputs: Tensor) -> Floats:
            return target.outputs_to_scores(predict(inputs)).cpu().numpy()

        trainer = Trainer(model.name, rng, lease, model.patience, model.averaging, model.curves_)
        if validation:
            held_out, y = prepare_inputs(validation[0]), to_tensor(validation[1], device)
            uses_auc = model.stopping_metric == "auc"
            criterion = partial(compute_ranking_error, target) if uses_auc else target.compute_loss
            trainer.compute_validation_loss = lambda: criterion(predict(held_out), y).item()
        if callback:
            trainer.on_epoch_end = lambda: callback.record_scores(prepare_inputs, compute_scores)
        inputs = network.arrange_inputs(to_tensor(space.coordinates, device))
        settings = Hyperparameters(model.batch_size_, model.learning_rate_, model.weight_decay)
        model._train_network(network, TrainingContext(X, sample, space, inputs, settings, trainer))
        weights = export_weights(network)
    return expand_first_layer(weights, space), space.width
