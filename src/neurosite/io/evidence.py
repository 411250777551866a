"""Resolve ambiguous properties of files from ranked evidence, and log the decisions."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from neurosite.cohort.cohort import Decision
from neurosite.cohort.manifest import Manifest
from neurosite.support.errors import NeurositeError

ValueT = TypeVar("ValueT")


@dataclass(frozen=True)
class Evidence(Generic[ValueT]):
    value: ValueT
    reason: str  # a clause, such as "the columns have names of regions"


def build_option_evidence(keyword: str, value: ValueT | None) -> list[Evidence[ValueT]]:
    return [] if value is None else [Evidence(value, f"`{keyword}` says so")]


def is_true_of_majority(predicate: Callable[[ValueT], object], items: Collection[ValueT]) -> bool:
    return 2 * sum(map(bool, map(predicate, items))) > len(items)


def resolve_evidence(
    question: str, hint: str, *ranks: Callable[[], Iterable[Evidence[ValueT]]]
) -> Evidence[ValueT] | None:
    """Return the evidence of the first rank that has any, or None. Raise if it conflicts.

    The ranks are the user's options, then names and pipeline conventions, then the values. A rank
    is evaluated only if those before it yield nothing.
    """
    for rank in ranks:
        evidence_by_value: dict[ValueT, Evidence[ValueT]] = {}
        for evidence in rank():
            evidence_by_value.setdefault(evidence.value, evidence)
        if len(evidence_by_value) > 1:
            reasons = ", but ".join(
                evidence.reason for evidence in list(evidence_by_value.values())[:3]
            )
            raise NeurositeError(f"Cannot tell {question}: {reasons}. {hint}")
        if evidence_by_value:
            return next(iter(evidence_by_value.values()))
    return None


@dataclass
class ReadLog:
    """The decisions, notes and manifest entries that reading produces."""

    decisions: list[Decision] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    manifest: Manifest = field(default_factory=Manifest)

    def record_decision(self, topic: str, answer: str, evidence: str) -> None:
        self.decisions.append(Decision(topic, answer, evidence))

    def record_columns(self, source: str, roles: Mapping[str, str], evidence: str = "") -> None:
        """Record the `roles` of columns of `source`, which are keyed by name."""
        self.manifest = self.manifest.with_columns(source, roles, evidence)

    def record_assumption(self, note: str) -> None:
        """Record a choice that the files cannot prove, and that would change a prediction."""
        self.notes.append(note)
        self.manifest += Manifest(assumptions=(note,))
