"""Clean the column of family IDs."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from neurosite.cohort.cell_parsing import MISSING_MEANING_PATTERN, SENTINELS
from neurosite.support.errors import format_list

NO_FAMILY_PATTERN = re.compile(
    rf"{MISSING_MEANING_PATTERN.pattern}|none|nil|no|(no|not|without)[ _-].*"
    r"|unrelated|single(ton)?|n\.?a"
)
NUMERIC_PLACEHOLDERS = frozenset({"0", "99", *(f"{code:.10g}" for code in SENTINELS)})
LARGE_FAMILY_SIZE = 6


def remove_placeholders(
    ids: Sequence[str], column: str, notes: list[str], *, is_named: bool
) -> list[str]:
    """Replace by "" each of `ids`, one for each subject, that stands for no family."""
    sizes = Counter(filter(None, ids))
    placeholders = [name for name in sizes if NO_FAMILY_PATTERN.fullmatch(name.casefold())]
    if not is_named:  # a column such as `family` may hold a family history
        max_size = max(2 * LARGE_FAMILY_SIZE, len(ids) / 3)
        placeholders += [name for name, size in sizes.items() if size > max_size]
    # Numbering may start at 0 and a family may have a name, so only frequency shows the rest.
    numbered = {name for name in sizes if re.search(r"\d", name)} - NUMERIC_PLACEHOLDERS
    trusted = numbered or sizes.keys() - NUMERIC_PLACEHOLDERS
    max_trusted_size = max((sizes[name] for name in trusted.difference(placeholders)), default=0)
    placeholders += [
        name
        for name in sorted(sizes.keys() - trusted)
        if sizes[name] > max(LARGE_FAMILY_SIZE, 2 * max_trusted_size) or re.match(r"-\d", name)
    ]
    notes += [
        f"{name!r} in {column!r} ({sizes[name]} of {len(ids)} participants) is read as no family."
        for name in dict.fromkeys(placeholders)
    ]
    return ["" if name in placeholders else name for name in ids]


def format_cross_site_notes(ids: Sequence[str], sites: Sequence[str], column: str) -> list[str]:
    """Return a note if a family has members at several sites, where its ID is one family."""
    sites_by_family = defaultdict(set)
    for family, site in zip(ids, sites, strict=True):
        sites_by_family[family].add(site)
    names = sorted(
        name for name, family_sites in sites_by_family.items() if name and len(family_sites) > 1
    )
    note = (
        f"Families {format_list(names, 4)} of {column!r} have members at several sites, who are "
        "kept together. If each site numbers its own families, add the site to those IDs."
    )
    return [note] if names else []
