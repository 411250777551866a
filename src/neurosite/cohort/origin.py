"""The call that made a cohort, which is known for as long as the cohort is unchanged."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from neurosite.cohort.cohort import Cohort
from neurosite.support.files import compute_digest

SIMULATION_KEY = "simulate"  # an origin has this keyword alone, or those of `load_cohort`


@dataclass(frozen=True)
class CohortOrigin:
    """The keywords that make a cohort again, and the directory that their paths are relative to."""

    keywords: Mapping[str, Any]
    working_directory: Path
    content_digest: str


# Keyed by identity, so that no cohort derived by `take`, `screen` or `replace` has an origin.
_ORIGINS = WeakKeyDictionary[Cohort, CohortOrigin]()


def register_origin(cohort: Cohort, keywords: Mapping[str, Any]) -> Cohort:
    """Record that `keywords` made `cohort`, and return it."""
    copies = {name: copy.copy(value) for name, value in keywords.items()}
    _ORIGINS[cohort] = CohortOrigin(copies, Path.cwd(), _hash_mutable_content(cohort))
    return cohort


def get_origin(cohort: Cohort) -> CohortOrigin | None:
    """Return the origin of `cohort`, or None if it has none or was modified in place."""
    origin = _ORIGINS.get(cohort)
    return origin if origin and origin.content_digest == _hash_mutable_content(cohort) else None


def _hash_mutable_content(cohort: Cohort) -> str:
    parts: list[object] = [list(cohort.tables)]
    for frame in (cohort.people, cohort.table, *cohort.tables.values()):
        values = frame.to_numpy()
        parts += [repr(list(frame)), repr(values.tolist()) if values.dtype == object else values]
    return compute_digest(*parts)
