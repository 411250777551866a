"""The `TargetReport` of each kind of target."""

from neurosite.analyses.sections.binary import BinaryReport
from neurosite.analyses.sections.continuous import ContinuousReport
from neurosite.analyses.sections.multiclass import MulticlassReport
from neurosite.analyses.sections.target_report import TargetReport
from neurosite.targets import BinaryTarget, ContinuousTarget, MulticlassTarget, Target

TARGET_REPORTS: dict[type, type[TargetReport]] = {
    BinaryTarget: BinaryReport,
    MulticlassTarget: MulticlassReport,
    ContinuousTarget: ContinuousReport,
}


def get_target_report(target: Target) -> TargetReport:
    """Return the report that is registered for the class of `target`, or for its nearest base."""
    registered = (TARGET_REPORTS[base] for base in type(target).__mro__ if base in TARGET_REPORTS)
    return next(registered, TargetReport)(target)
