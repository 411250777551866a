"""Convert the entries of `REFERENCES` to BibTeX, with only the fields that they state."""

import re

ENTRY_PATTERN = re.compile(
    r"(?P<author>.+?) (?:(?P<year>\d{4})\. (?P<title>.+)|\(no date\))\. "
    r"(?:(?P<journal>.+) (?P<volume>\d+):(?P<pages>[\d–]+)|(?P<howpublished>.+?))"
    r"(?:, doi:(?P<doi>\S+))?\."
)


def _parse_reference(reference: str) -> dict[str, str]:
    if not (match := ENTRY_PATTERN.fullmatch(reference)):
        raise ValueError(f"reference={reference!r} is not of the form 'Author Year. Title. Venue.'")
    return {name: value for name, value in match.groupdict().items() if value}


def _split_authors(authors: str) -> list[str]:
    return re.split(r", | and ", authors.removesuffix(" et al."))


def format_citation_key(reference: str) -> str:
    """Return the BibTeX key of `reference`, such as `haufe2014`."""
    fields = _parse_reference(reference)
    surnames = "".join(_split_authors(fields["author"]))
    return re.sub(r"[^a-z]", "", surnames.lower()) + fields.get("year", "")


def format_bibtex_entry(reference: str) -> str:
    """Return `reference` as an @article if it has a volume and pages, and otherwise as @misc."""
    fields = {
        name: value if name == "doi" else re.sub(r"[&%$#_]", r"\\\g<0>", value).replace("–", "--")
        for name, value in _parse_reference(reference).items()
    }
    # Inner braces keep a surname of several words whole, and preserve the title's capitals.
    authors = [f"{{{name}}}" for name in _split_authors(fields["author"])]
    fields["author"] = " and ".join(authors + ["others"] * fields["author"].endswith(" et al."))
    if "title" in fields:
        fields["title"] = f"{{{fields['title']}}}"
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
    kind = "article" if "journal" in fields else "misc"
    return f"@{kind}{{{format_citation_key(reference)},\n{lines}}}\n"
