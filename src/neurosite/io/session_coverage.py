"""Apply `min_volumes` and `max_missing` to each session, before sessions are merged."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from neurosite.cohort.cohort import ScanRuns
from neurosite.io.evidence import ReadLog
from neurosite.io.options import ReadOptions
from neurosite.io.runs import RunSource, ScanSet


def filter_sessions(
    scans: ScanSet, subject_runs: Mapping[str, list[RunSource]], options: ReadOptions
) -> dict[str, list[RunSource]]:
    """Return the retained runs of the subjects who have several sessions, of which some fail.

    If all fail, the first is retained, so that the screening excludes the subject with its reason.
    """
    sessions: dict[tuple[str, str], list[RunSource]] = defaultdict(list)
    for subject, runs in subject_runs.items():
        for run in runs:
            sessions[subject, run.session].append(run)
    if len(sessions) == sum(map(bool, subject_runs.values())):
        return {}
    view = scans.make_view(list(sessions.values()), ReadLog())
    rejected = defaultdict(set)
    for ((subject, session), runs), scan in zip(sessions.items(), view.scans, strict=True):
        is_one_of_several = len(runs) < len(subject_runs[subject])
        if is_one_of_several and not _has_coverage(scan.read(), view.kind == "matrix", options):
            rejected[subject].add(session)
    return {
        subject: [run for run in subject_runs[subject] if run.session not in names]
        or sessions[subject, subject_runs[subject][0].session]
        for subject, names in rejected.items()
    }


def _has_coverage(runs: ScanRuns, is_matrix: bool, options: ReadOptions) -> bool:
    if is_matrix:
        is_off_diagonal = ~np.eye(len(runs[0]), dtype=bool)
        is_present = [((np.abs(run) > 0) & is_off_diagonal).any(axis=0) for run in runs]
    elif sum(map(len, runs)) < (options.min_volumes or 1):
        return False
    else:
        is_present = [np.ptp(run, axis=0) > 0 for run in runs if len(run)]
    missing_fraction = np.mean(~np.any(is_present, axis=0))
    return options.max_missing is None or bool(missing_fraction <= options.max_missing)
