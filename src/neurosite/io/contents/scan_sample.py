"""Sample the scans of a view, to infer their layout without reading all of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from neurosite.io.formats.labeled_array import LabeledArray
from neurosite.support.errors import NeurositeError

ArrayLoader = Callable[[], LabeledArray]
CACHED_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 5, 200


class ScanSample:
    """A sample spaced across the cohort. Unreadable scans are skipped here and raise later."""

    def __init__(self, loaders: Sequence[ArrayLoader]) -> None:
        golden_steps = np.arange(len(loaders)) * 0.618034 % 1
        pending = (loaders[index] for index in np.argsort(np.argsort(golden_steps)))
        arrays = list(islice(iter_readable_arrays(pending), CACHED_SAMPLE_SIZE))
        self.cached_arrays = arrays or [loaders[0]()]
        self._uncached_loaders = list(islice(pending, MAX_SAMPLE_SIZE - CACHED_SAMPLE_SIZE))

    def iter_arrays(self) -> Iterator[LabeledArray]:
        """Yield up to `MAX_SAMPLE_SIZE` arrays. Only the first are cached, to limit memory."""
        yield from self.cached_arrays
        yield from iter_readable_arrays(self._uncached_loaders)


def iter_readable_arrays(loaders: Iterable[ArrayLoader]) -> Iterator[LabeledArray]:
    for load in loaders:
        array = None
        with suppress(NeurositeError):
            array = load()
        if array is not None:
            yield array
