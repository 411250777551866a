"""REST-meta-MDD, whose IDs hold the site and the group: S20-1-0001 is a patient of site S20."""

import re
from collections.abc import Collection

DATASET_NAME = "REST-meta-MDD"
SUBJECT_ID_PATTERN = re.compile(r"(?P<site>S\d{1,2})-(?P<group>[12])-\d{4}")
GROUP_CODES = {"1": "MDD", "2": "Controls"}


def parse_subject_ids(subjects: Collection[str]) -> dict[str, dict[str, str]]:
    """Return the label and the site of each subject, or {} unless all IDs have this form."""
    matches = [match for subject in subjects if (match := SUBJECT_ID_PATTERN.fullmatch(subject))]
    if len(matches) < len(subjects):
        return {}
    return {
        "label": {match[0]: GROUP_CODES[match["group"]] for match in matches},
        "site": {match[0]: match["site"] for match in matches},
    }
