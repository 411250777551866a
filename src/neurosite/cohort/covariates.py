"""The covariates that a model or the audit may use. Clinical scores would leak the label."""

from dataclasses import dataclass

SITE, MOTION = "site", "mean_fd"


@dataclass(frozen=True)
class Covariate:
    """A number that is known of each participant.

    Attributes
    ----------
    display_name : str
        Its name in a sentence. In lower case, it is also its key in `metrics.json`.
    heading : str
        The heading of its mean in a table.
    column_aliases : tuple of str
        Its conventional names in a table of participants.
    is_confound : bool
        Whether the baseline, the audit and the subgroups use it.
    levels : tuple of str
        For a variable of two groups, the names of 0 and 1.
    """

    display_name: str
    heading: str
    column_aliases: tuple[str, ...]
    is_confound: bool = True
    levels: tuple[str, ...] = ()


COVARIATES = {
    "age": Covariate("age", "Age", ("age_at_scan", "age", "age_years")),
    "sex": Covariate("sex", "Sex (share male)", ("sex", "gender"), levels=("female", "male")),
    "fiq": Covariate("IQ", "Full-scale IQ", ("fiq", "fsiq", "full_scale_iq", "iq")),
    "viq": Covariate("verbal IQ", "Verbal IQ", ("viq", "verbal_iq"), False),
    "piq": Covariate("performance IQ", "Performance IQ", ("piq", "performance_iq"), False),
    MOTION: Covariate(
        "motion",
        "Head motion (mean FD, mm)",
        ("func_mean_fd", "mean_fd", "fd_mean", "mean_framewise_displacement", "fd"),
    ),
}
PHENOTYPES = tuple(COVARIATES)
CONFOUNDS = tuple(name for name, covariate in COVARIATES.items() if covariate.is_confound)


def get_covariate_heading(name: str) -> str:
    return COVARIATES[name].heading if name in COVARIATES else name.capitalize()
