"""The spec of a comparison of results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from neurosite.analyses.spec import AnalysisSpec
from neurosite.results.result import Result
from neurosite.support.files import PathLike


@dataclass(frozen=True, eq=False)
class ComparisonSpec(AnalysisSpec):
    """The arguments of `compare`."""

    results: Sequence[Result | PathLike] | Mapping[str, Result | PathLike]
    model: str | Sequence[str] = ()
