"""Read and screen a cohort in one call."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurosite.analyses.cohorts.pooling.reading import read_pooled_cohort
from neurosite.cohort.cohort import NO_SCAN, Cohort
from neurosite.cohort.origin import register_origin
from neurosite.features.scan_features import Feature
from neurosite.features.store import FeatureStore
from neurosite.io.keywords import accept_read_options
from neurosite.io.options import ReadOptions
from neurosite.io.reading import read_cohort
from neurosite.quality.filters import Filters
from neurosite.quality.screening import screen
from neurosite.support.errors import NeurositeError
from neurosite.support.files import PathLike


@accept_read_options()
def load_cohort(
    data: PathLike | Sequence[PathLike] = (),
    *,
    skip: Sequence[PathLike] = (),
    precompute: Iterable[Feature] = (),
    jobs: int | None = None,
    cache: bool = True,
    **keywords: Any,
) -> Cohort:
    """Read scans and their table, check every file, and apply filters.

    Every default works for ABIDE and for BIDS directories. Participants who fail a filter are
    listed in `Cohort.exclusions`.

    Parameters
    ----------
    data : path or sequence of paths
        A directory of scans, or one for each view. It is optional with `features`.
    skip : sequence of paths
        Directories and files that hold no scans.
    precompute : iterable of Feature
        Computed while the files are open, which saves reading them again.
    jobs : int, optional
        Cores to use. By default, or with -1, all that are available.
    cache : bool
        Whether to read and write cached connectomes.

    Returns
    -------
    Cohort
    """
    options = ReadOptions.from_keywords(keywords)
    filters = Filters(options.max_fd, options.min_volumes, options.max_missing, options.where)
    cohort = read_pooled_cohort(data, options, skip, read_cohort)
    cohort = screen(cohort, filters, FeatureStore(jobs, cache), precompute)
    return register_origin(cohort, {"data": data, "skip": skip, **keywords})


def restrict_to_scans(cohort: Cohort) -> Cohort:
    """Return the cohort without tables, predictors, or participants who lack a scan."""
    if not cohort.views:
        raise NeurositeError("This needs connectomes, and the cohort has no scans. Give `data`.")
    has_all_scans = np.all([view.is_present for view in cohort.views], axis=0)
    retained = cohort.exclude(np.where(has_all_scans, "", f"{NO_SCAN} in a view").tolist())
    return replace(retained, tables={}, predictors=())
