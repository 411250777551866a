"""Published comparison models against naive implementations, and their specific behavior."""

import numpy as np
import pytest
import torch
from helpers import (
    assign_subject_columns,
    get_fit_params,
    make_fast_model,
    make_small_cohort,
    read_time_series,
    replace_time_series,
)
from scipy import stats
from sklearn.feature_selection import RFE, f_classif
from sklearn.linear_model import LinearRegression, Ridge
from torch import nn
from torch.nn import functional as F

import neurosite as ns
from neurosite.cohort.subject_metadata import SubjectMetadata
from neurosite.models.classical.mida import compute_mida_components
from neurosite.models.edge_selection import select_edges_by_rfe
from neurosite.models.neural.architectures import attention, edge_filters, graphs
from neurosite.targets import BinaryTarget


@pytest.fixture(autouse=True)
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)


def test_cpm_matches_regression_on_edge_sums(rng):
    X = rng.normal(size=(80, 190)).astype(np.float32)
    y = X[:, :5].sum(axis=1) - X[:, 5:9].sum(axis=1) + rng.normal(size=80)
    r, p = np.transpose([stats.pearsonr(edge, y) for edge in X.T])
    sums = np.column_stack([X[:, (p < 0.01) & side].sum(axis=1) for side in (r > 0, r < 0)])
    expected = LinearRegression().fit(sums, y).predict(sums)
    fitted = ns.Regressor(ns.CPM(random_state=0)).fit(X, y)
    assert np.flatnonzero(fitted.model_.coef_).tolist() == np.flatnonzero(p < 0.01).tolist()
    assert np.corrcoef(fitted.predict(X), expected)[0, 1] > 1 - 1e-6


@pytest.mark.parametrize("name", ["cpm", "extra-trees"])
def test_edge_selection_on_noise_gives_flat_probabilities(name, rng):
    X, y = rng.normal(size=(400, 780)), np.arange(200) % 2
    model = make_fast_model(name, random_state=0).fit(X[:200], y)
    assert np.abs(model.predict_proba(X[200:]) - 0.5).mean() < 0.1


def test_fscore_selection_matches_sklearn():
    cohort, model = make_small_cohort(), make_fast_model("fscore-ae", epochs=1, calibrate=False)
    X = ns.feature_matrix(cohort, model)
    best = np.argsort(-f_classif(X, cohort.labels)[0])[: X.shape[1] // 4]
    assert model.fit(X, cohort.labels).kept_.tolist() == sorted(best)


def test_select_edges_by_rfe_matches_sklearn(rng):
    X, y = rng.normal(size=(30, 40)).astype(np.float32), np.arange(30) % 2
    expected = RFE(Ridge(), n_features_to_select=14, step=20).fit(X, y).get_support(indices=True)
    selected = select_edges_by_rfe(X, SubjectMetadata.from_arrays(BinaryTarget(), y), 14)
    assert selected.tolist() == expected.tolist()


def test_mida_components_retain_variance_and_remove_site(rng):
    sites = np.eye(3)[np.arange(90) % 3]
    rows = rng.normal(size=(90, 30)) + sites @ rng.normal(size=(3, 30))
    rows[:, 0] = 9 * rng.normal(size=90)
    rows -= rows.mean(axis=0)
    components = stats.zscore(rows @ compute_mida_components(rows, sites, 10, 1.0))
    assert abs(np.corrcoef(components[:, -1], rows[:, 0])[0, 1]) > 0.95
    assert np.abs(sites.T @ components / 30).max() < 0.1 < np.abs(sites.T @ rows / 30).mean()


def test_transformer_layer_matches_torch():
    layer = attention.TransformerLayer(12, 20).eval()
    reference = nn.TransformerEncoderLayer(12, attention.HEAD_COUNT, 20, batch_first=True).eval()
    for weight, reference_weight in zip(layer.parameters(), reference.parameters(), strict=True):
        reference_weight.data = weight.data
    tokens = torch.randn(3, 7, 12)
    torch.testing.assert_close(layer(tokens), reference(tokens))


def test_cluster_readout_has_fixed_orthonormal_centers():
    readout = attention.ClusterReadout(20, 10)
    torch.testing.assert_close(readout.centres @ readout.centres.T, torch.eye(10))
    assert not readout.centres.requires_grad


def test_edge_to_edge_matches_two_convolutions():
    layer, maps = edge_filters.EdgeToEdge(6, 3, 4), torch.randn(2, 3, 6, 6)
    maps = maps + maps.mT
    weight, bias = layer.filters.weight.view(4, 1, 6, 3).permute(0, 3, 1, 2), layer.filters.bias
    expected = F.leaky_relu(F.conv2d(maps, weight, bias) + F.conv2d(maps, weight.mT, bias), 0.33)
    actual = layer(maps.permute(0, 2, 3, 1).flatten(2))
    torch.testing.assert_close(actual, expected.permute(0, 2, 3, 1).flatten(2))


def test_edge_convolution_matches_maximum_over_edges():
    layer, signals = graphs.EdgeConvolution(3, 5), torch.randn(7, 4, 3)
    neighbors = torch.randint(7, (2, 7))
    edge_outputs = torch.relu(layer.own(signals) + layer.other(signals[neighbors] - signals))
    torch.testing.assert_close(layer(signals, neighbors), edge_outputs.amax(dim=0))


def test_chebyshev_convolution_matches_polynomial_sum():
    layer, signals = graphs.ChebyshevConvolution(3, 2, 0), torch.randn(8, 3)
    adjacency = torch.rand(8, 5) / 5
    laplacian = F.pad(adjacency, (0, 3))
    powers = [torch.eye(8), laplacian]
    for _ in range(2):
        powers.append(2 * laplacian @ powers[-1] - powers[-2])
    terms = layer.terms(signals).chunk(4, dim=1)
    torch.testing.assert_close(layer(signals, adjacency), sum(map(torch.matmul, powers, terms)))


@pytest.mark.slow
def test_population_gcn_accepts_missing_sex_and_rejects_saving():
    cohort = assign_subject_columns(make_small_cohort(), sex=np.nan)
    result = ns.evaluate(cohort, make_fast_model("population-gcn"), cv="leave-site-out", jobs=1)
    assert result.predictions["score"].notna().all()
    with pytest.raises(ns.NeurositeError, match="must not contain scans"):
        ns.train(cohort, "population-gcn", harmonize="combat")


def test_cgcn_builds_graph_from_training_mean_of_each_view():
    cohort, model = (
        make_small_cohort(),
        make_fast_model("cgcn", epochs=1, neighbours=1, calibrate=False),
    )
    scans = read_time_series(cohort)
    cohort = replace_time_series(cohort, scans, [scan[:, :5] for scan in scans])
    model.set_params(regions=(14, 5)).fit(ns.feature_matrix(cohort, model), cohort.labels)
    mean = np.mean([np.corrcoef(scan.T) for scan in scans], axis=0) - 2 * np.eye(14)
    expected = [*mean.argmax(axis=1), *mean[:5, :5].argmax(axis=1) + 14]
    assert model.weights_["body.0.neighbours"].tolist() == [expected]


def test_cgcn_rejects_matrices_and_harmonization():
    cohort = make_small_cohort()
    matrices = replace_time_series(
        cohort, [np.corrcoef(scan.T) for scan in read_time_series(cohort)]
    )
    with pytest.raises(ns.NeurositeError, match="ready matrix, and this model needs time series"):
        ns.evaluate(matrices, "cgcn")
    with pytest.raises(ns.NeurositeError, match="Leave out `harmonize`"):
        ns.evaluate(cohort, "cgcn", harmonize="combat")


@pytest.mark.slow
@pytest.mark.parametrize("encoder", ["bnt", "brainnetcnn", "transformer"])
def test_msainn_trains_deep_encoders(encoder):
    cohort, new = make_small_cohort(people=120), make_small_cohort(people=120, sample=1)
    model = make_fast_model("msainn", encoder=encoder, epochs=10, calibrate=False, random_state=0)
    model.fit(ns.feature_matrix(cohort, model), cohort.labels, **get_fit_params(cohort))
    assert len(model.curves_["site regression"]) == 10
    assert model.score(ns.feature_matrix(new, model), new.labels) > 0.7
