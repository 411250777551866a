"""The output of a task."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from numpy.typing import NDArray

from neurosite.models.description import ModelDescription
from neurosite.support.arrays import Floats, Indices
from neurosite.support.records import Real, Record


class FitLog(Record):
    """The time that a fit took, and the model's `notes_`, `details_` and `curves_`."""

    seconds: float
    training_size: int
    notes: list[str]
    details: dict[str, object]
    curves: dict[str, list[Real]]
    description: ModelDescription | None = None  # of the steps that ran


@dataclass
class TaskOutput:
    """Predictions for a fold's test rows, and further `arrays` by name.

    The names are the keys in the task's file. Arrays that a model does not provide are omitted.
    """

    rows: Indices
    scores: Floats  # for permutations, with an extra last axis
    probability: Floats | None = None
    predicted: NDArray | None = None
    log: FitLog | None = None
    arrays: dict[str, NDArray] = field(default_factory=dict)

    def add_arrays(self, **arrays: NDArray | None) -> None:
        """Add those of `arrays` that are not None."""
        self.arrays |= {name: array for name, array in arrays.items() if array is not None}


def collect_arrays(outputs: Iterable[TaskOutput], name: str) -> list[NDArray]:
    """Return the array `name` of each of `outputs` that has it."""
    return [output.arrays[name] for output in outputs if name in output.arrays]


@dataclass(frozen=True)
class TaskFailure:
    message: str
