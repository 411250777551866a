"""Network components against naive implementations or PyTorch's own."""

import copy

import numpy as np
import pytest
import torch
from helpers import get_fit_params, make_fast_model, make_small_cohort
from scipy import stats
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn import functional as F

import neurosite as ns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.features.edges import to_matrices
from neurosite.models.neural import augmentation, layers, losses, site_features
from neurosite.models.neural.architectures import encoders
from neurosite.models.neural.devices import use_seeded_generators
from neurosite.models.neural.hyperparameters import Hyperparameters
from neurosite.models.neural.optimizer import FusedOptimizer
from neurosite.models.neural.recipes.adversarial import AdversarialSteps
from neurosite.models.neural.recipes.supervised import TrainingContext
from neurosite.models.neural.trainer import Trainer, TrainingStage, compute_batch_sizes
from neurosite.models.row_span import InputSize, RowSpan
from neurosite.targets import BinaryTarget


@pytest.fixture(autouse=True)
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


def assert_same_function(actual, expected, *inputs):
    """Assert that the outputs and the gradients are close."""
    outputs = actual(*inputs), expected(*inputs)
    torch.testing.assert_close(*outputs, atol=2e-4, rtol=1e-4)
    direction = torch.randn_like(outputs[0])
    gradients = [torch.autograd.grad(output, inputs, direction) for output in outputs]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


def make_variables(*shapes):
    return [torch.randn(shape).requires_grad_() for shape in shapes]


@pytest.mark.slow
def test_instance_norm_matches_torch():
    assert_same_function(
        layers.InstanceNorm(), lambda x: F.instance_norm(x.mT).mT, *make_variables((3, 9, 4))
    )


def test_tied_layers_match_autograd():
    x = torch.randn(8, 300) / 20

    def run_autograd(weight, bias):
        code = F.linear(x, weight / 10, bias).tanh()
        return torch.cat([code, code @ weight / 10], dim=1)

    def run_tied(weight, bias):
        return torch.cat(layers.TiedLayers.apply(x, weight / 10, bias), dim=1)

    assert_same_function(run_tied, run_autograd, *make_variables((1000, 300), 1000))


@pytest.mark.parametrize("scale", [1e-3, 1, 100])
def test_gradient_balancer_is_invariant_to_loss_scale(scale):
    (code,), head, regressor = make_variables((8, 5)), torch.randn(5), scale * torch.randn(5, 3)

    def compute_gradient(loss):
        return torch.autograd.grad(loss, code)[0].ravel()

    def compute_site_loss(values):
        return (values @ regressor - scale).square().mean()

    class_code, site_code = losses.GradientBalancer.apply(code, 0.5)
    class_gradient, published = (
        compute_gradient((code @ head).square().mean()),
        compute_gradient(0.006 / compute_site_loss(code)),
    )
    actual = (
        compute_gradient((class_code @ head).square().mean() + compute_site_loss(site_code))
        - class_gradient
    )
    torch.testing.assert_close(actual / class_gradient.norm(), 0.5 * published / published.norm())


def test_dropout_rate_mean_and_eval_mode():
    dropout, ones = layers.Dropout(0.8), torch.ones(301, 333)
    first = dropout(ones)
    assert (first == 0).float().mean() == pytest.approx(0.8, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.03)
    assert not torch.equal(first, dropout(ones))
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize(("kind", "regions"), [("cnn1d", 23), ("cnn2d", 30), ("cnn2d", 23)])
def test_matrix_products_match_conv2d(kind, regions):
    encoder = encoders.build_matrix_network(kind, [regions], 8, 2, 0.5).body.eval()
    edges = torch.rand(5, regions * (regions - 1) // 2)
    images = torch.from_numpy(to_matrices(edges.numpy()))[:, None]
    first, second = (layer for layer in encoder.branches[0] if isinstance(layer, nn.Linear))
    if kind == "cnn1d":
        maps = F.instance_norm(F.conv2d(images, first.weight.view(64, 1, 1, regions))).tanh()
        maps = F.conv2d(
            maps, second.weight.view(128, regions, 1, 64).permute(0, 3, 1, 2), second.bias
        )
    else:
        images = F.pad(images, (0, 30 - regions, 0, 30 - regions))
        maps = F.instance_norm(F.conv2d(images, first.weight.view(32, 1, 5, 5), stride=5)).tanh()
        maps = F.instance_norm(
            F.conv2d(maps, second.weight.view(64, 2, 2, 32).permute(0, 3, 1, 2), stride=2)
        )
    expected = encoder.dense(maps.tanh().permute(0, 2, 3, 1).flatten(1))
    torch.testing.assert_close(
        encoder(encoders.gather_cells(edges, encoder.cell_indices)), expected, atol=1e-4, rtol=0
    )


@pytest.mark.slow
@pytest.mark.parametrize("momentum", [None, 0.9])
def test_optimizer_matches_torch_optim(momentum):
    layer, x = nn.Linear(5, 3), torch.randn(8, 5)
    reference, optimizer = (
        copy.deepcopy(layer),
        FusedOptimizer(layer, 0.01, 0.1, momentum=momentum),
    )
    reference_optimizer = torch.optim.Adam(reference.parameters(), 0.01, weight_decay=0.1)
    if momentum:
        reference_optimizer = torch.optim.SGD(
            reference.parameters(), 0.01, momentum, weight_decay=0.1
        )
    for _ in range(5):
        optimizer.step(layer(x).square().mean())
        reference_optimizer.zero_grad()
        reference(x).square().mean().backward()
        reference_optimizer.step()
    torch.testing.assert_close(layer.state_dict(), reference.state_dict())


def test_losses_match_formulas():
    output, target, mean, log_variance = 2 * torch.randn(4, 6, 9, dtype=torch.float64)
    residual = (output - target).abs().numpy()
    huber = np.where(residual < 1, residual**2 / 2, residual - 0.5).sum() / 6
    assert losses.compute_huber_loss(output, target, is_rotated=False) == pytest.approx(huber)
    rotation, near = (
        torch.linalg.qr(torch.randn(9, 9, dtype=torch.float64))[0],
        target + output.tanh(),
    )
    assert losses.compute_huber_loss(
        near @ rotation, target @ rotation, is_rotated=True
    ) == pytest.approx(losses.compute_huber_loss(near, target, is_rotated=False))
    assert losses.compute_l1_penalty(output) == pytest.approx(np.abs(output.numpy()).sum(1).mean())
    active = output.sigmoid().mean(0).tolist()
    divergence = np.mean([stats.entropy([0.05, 0.95], [rate, 1 - rate]) for rate in active])
    assert losses.compute_kl_sparsity(output, 0.05) == pytest.approx(divergence)

    normal = torch.distributions.Normal
    prior = torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), normal(0, 1))
    likelihood = normal(output, 1).log_prob(target) + np.log(2 * np.pi) / 2
    expected = (0.3 * prior - likelihood).sum(1).mean()
    assert losses.compute_negative_elbo(output, target, mean, log_variance, 0.3) == pytest.approx(
        expected
    )
    labels = torch.arange(6) % 2
    assert losses.compute_ranking_error(BinaryTarget(), output[:, :1], labels) == pytest.approx(
        1 - roc_auc_score(labels, output[:, 0]), abs=1e-3
    )
    assert losses.compute_adversarial_loss(torch.tensor(1.0), torch.tensor(0.0), 0.006).isfinite()


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_adversarial_updates_are_disjoint_and_match_objective(reduction):
    network = encoders.Perceptron(InputSize(6, 6), (512, 256), output_count=2, dropout=0)
    x, labels, targets = torch.randn(8, 6), torch.arange(8) % 2, torch.randn(8, 3)
    sample = SubjectMetadata.from_arrays(BinaryTarget(), labels.numpy())
    training = TrainingContext(None, sample, None, x, Hyperparameters(8, 1e-3, 1e-4), None)
    steps = AdversarialSteps(network, training, targets.numpy(), 2.0, reduction)
    regressor = steps.regressor
    reference, reference_regressor = copy.deepcopy((network, regressor))

    def run_adam_step(module, loss):
        optimizer = torch.optim.Adam(module.parameters(), 1e-3, weight_decay=1e-4)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def compute_site_loss():
        return getattr(
            (reference_regressor(reference.body(x)) - targets).square().mean(1), reduction
        )()

    def assert_same_weights():
        for actual, expected in [(network, reference), (regressor, reference_regressor)]:
            torch.testing.assert_close(
                actual.state_dict(), expected.state_dict(), atol=2e-4, rtol=0
            )

    steps.update_regressor(network.body(x), targets)
    run_adam_step(reference_regressor, compute_site_loss())
    assert_same_weights()
    steps.update_encoder(network.body(x), labels, targets)
    run_adam_step(
        reference,
        F.cross_entropy(reference(x), labels, reduction=reduction) + 2 / compute_site_loss(),
    )
    assert_same_weights()


@pytest.mark.parametrize("absolute", [False, True])
def test_select_by_borda_count_matches_naive_count(rng, absolute):
    site_indices, codes = np.arange(60) % 6, rng.normal(size=(6, 20))
    phenotypes = rng.normal(size=(60, 3))
    phenotypes[site_indices == 2, 1] = phenotypes[0, 0] = np.nan
    points = np.zeros(20)
    for values in phenotypes.T:
        observed = [site for site in range(6) if np.isfinite(values[site_indices == site]).any()]
        for summary in (np.nanmean, lambda v: np.nanvar(v, ddof=1)):
            profile = stats.zscore([summary(values[site_indices == site]) for site in observed])
            cosines = [
                c @ profile / np.linalg.norm(c) / np.linalg.norm(profile) for c in codes[observed].T
            ]
            points += stats.rankdata(np.abs(cosines) if absolute else cosines)
    profiles = site_features.compute_phenotype_profiles(phenotypes, site_indices)
    selected = site_features.select_by_borda_count(codes, profiles, 0.3, absolute=absolute)
    assert selected.tolist() == sorted(np.argsort(-points, kind="stable")[:6])


@pytest.mark.parametrize(
    ("sites", "phenotypes", "note"),
    [(1, True, "no adversary"), (2, True, "every site feature"), (4, False, "every site feature")],
)
def test_msainn_notes_skipped_step(sites, phenotypes, note):
    cohort, model = make_small_cohort(sites=sites), make_fast_model("msainn", epochs=1)
    table = cohort.phenotypes if phenotypes else None
    model.fit(ns.feature_matrix(cohort, model), cohort.labels, site=cohort.sites, phenotypes=table)
    assert note in model.notes_[0]


def test_eros_matches_definition_for_any_signs(rng):
    pairs = rng.normal(size=(7, 2, 6))
    pairs[:, :, 0] = rng.uniform(1, 9, (7, 2))
    weights = np.mean([values / values.sum() for values in pairs[:, :, 0]], axis=0)
    expected = [[sum(weights * np.abs((u[:, 1:] * v[:, 1:]).sum(1))) for v in pairs] for u in pairs]
    pairs[:, :, 1:] *= rng.choice([-1, 1], (7, 2, 1))
    np.testing.assert_allclose(augmentation.compute_eros_similarity(pairs), expected, rtol=1e-5)


def test_edge_mask_neighbors_and_mixup_pairs(rng):
    edges = np.array([[5, 0, 9, 4, 1, 8, 3, 6.0]])
    assert augmentation.select_extreme_edges(edges, 0.5).tolist() == [1, 2, 4, 5]
    positions, labels = np.array([0, 1, 3, 7, 8, 20]), np.array([0, 1, 0, 0, 1, 0])
    neighbors = augmentation.find_same_class_neighbors(
        -np.abs(positions - positions[:, None]) * 1.0, labels, 2
    )
    assert neighbors.tolist() == [[2, 3], [4, 4], [0, 3], [2, 0], [1, 1], [3, 2]]
    partners, _, label_rows = augmentation.sample_mixup_pairs(6, neighbors, 0.4, rng)
    assert (neighbors == partners[:, None]).any(axis=1).all()
    assert (labels[label_rows] == labels).all()
    partners, weights, label_rows = augmentation.sample_mixup_pairs(2000, None, 0.4, rng)
    assert (partners != np.arange(2000)).all()
    assert ((label_rows == partners) == (weights < 0.5)).all()
    assert stats.kstest(weights, stats.beta(0.4, 0.4).cdf).pvalue > 0.001


def test_row_span_preserves_inner_products_and_outputs(rng):
    rows, new = rng.normal(size=(2, 12, 50)).astype(np.float32)
    rows[5] = rows[4]
    span = RowSpan(rows, rng)
    np.testing.assert_allclose(span.project_rows(new) @ span.coordinates.T, new @ rows.T, atol=1e-3)
    for units in (3, 30):
        weights = rng.normal(size=(units, 12)).astype(np.float32)
        np.testing.assert_allclose(
            new @ span.expand_weights(weights).T, span.project_rows(new) @ weights.T, atol=1e-3
        )


def test_compute_batch_sizes_merges_short_last_batch():
    assert compute_batch_sizes(931, 10) == [10] * 92 + [11]
    assert compute_batch_sizes(28, 10) == [10, 10, 8]
    assert compute_batch_sizes(3, 10) == [3]


def test_early_stopping_restores_best_epoch(rng):
    counter, validation = nn.Linear(1, 1), iter([3.0, 1, 2, 1.5, 0.1])
    nn.init.zeros_(counter.bias)

    def step(batch):
        counter.bias.data += 1
        return {"training": batch.sum()}

    with use_seeded_generators(0, torch.device("cpu")) as lease:
        trainer = Trainer(
            "test", rng, lease, patience=2, compute_validation_loss=validation.__next__
        )
        trainer.run_stage(TrainingStage(counter, 5, 4, lambda: (torch.ones(4),), [step]))
    assert trainer.loss_curves["validation"] == [3, 1, 2, 1.5]
    assert counter.bias.item() == 2


@pytest.mark.slow
def test_adversary_improves_accuracy_where_confound_is_reversed():
    options = {"people": 160, "sites": 4, "regions": 16, "effect": 0.8, "site_effect": 0.25}
    gains = []
    for seed in range(3):
        training = ns.simulate(**options, confounding=0.8, seed=seed)
        new = ns.simulate(**options | {"people": 400}, sample=1, seed=seed)
        is_reversed = new.labels != np.isin(new.sites, ["site-01", "site-03"])
        accuracy = {}
        for name in ("msainn", "cnn1d"):
            model = ns.make_model(name, epochs=40, calibrate=False, random_state=0)
            model.fit(
                ns.feature_matrix(training, model), training.labels, **get_fit_params(training)
            )
            accuracy[name] = model.score(
                ns.feature_matrix(new, model)[is_reversed], new.labels[is_reversed]
            )
        gains.append(accuracy["msainn"] - accuracy["cnn1d"])
    assert min(gains) > 0
    assert np.mean(gains) > 0.1
