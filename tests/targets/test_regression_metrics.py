import numpy as np

from neurosite.targets.regression_metrics import compute_correlation


def test_correlation_variance_grows_with_sparse_site_fold_cells():
    """With 1.5 subjects in a cell, the within-site variance alone is under half of the true one."""
    rng, site, fold = np.random.default_rng(0), np.arange(60) % 4, np.arange(60) // 4 % 10
    correlations = [compute_correlation(*rng.normal(size=(2, 60)), site, fold) for _ in range(400)]
    true_variance = np.var([correlation.value for correlation in correlations])
    estimated = np.mean([np.square(correlation.influence).sum() for correlation in correlations])
    assert 0.5 < estimated / true_variance < 1  # cross-validation then doubles it
