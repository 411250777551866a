"""The sentences of the Methods section that describe the sample and its data."""

from neurosite.analyses.cohorts.summary_tables import format_composition
from neurosite.io.pipelines import abide
from neurosite.quality.summary import CohortSummary, ViewSummary
from neurosite.support.text_formatting import format_count, format_subject_count, join_words

ATLAS_CITATIONS = {
    "cc200": "Craddock et al. 2012",
    "cc400": "Craddock et al. 2012",
    "aal": "Tzourio-Mazoyer et al. 2002",
}
ABIDE_SOURCE = (
    " from ABIDE (Di Martino et al. 2014), as preprocessed by the Preprocessed Connectomes Project "
    "(Craddock et al. 2013)"
)


def format_data_methods(cohort: CohortSummary, exclusion_count: int) -> str:
    source = "simulated scans" if cohort.simulated else "resting-state fMRI scans"
    tables = [
        f"{format_count(table.measures, 'measure')} ({table.name})" for table in cohort.tables
    ]
    missing_views = [
        f"{len(subjects):,} lacked {name}" for name, subjects in cohort.lacking.items()
    ]
    from_abide = any(_is_preprocessed_abide(view, cohort) for view in cohort.views)
    sizes = [f"{name}, n = {size:,}" for name, size in cohort.pooled_cohorts.items()]
    origin = f" from {len(sizes)} pooled cohorts ({'; '.join(sizes)})" if len(sizes) > 1 else ""
    return (
        f"We analysed {source if cohort.views else 'measures'} of "
        f"{format_subject_count(cohort.people)} ({format_composition(cohort)}) at "
        f"{format_count(len(cohort.sites), 'site')}"
        + (origin or (ABIDE_SOURCE if from_abide else ""))
        + (f", after {format_count(exclusion_count, 'exclusion')}" if exclusion_count else "")
        + f". Each participant had {join_words([*map(_format_view, cohort.views), *tables])}."
        + (
            f" Of these, {join_words(missing_views)}, and were scored from the other views."
            if missing_views
            else ""
        )
    )


def _is_preprocessed_abide(view: ViewSummary, cohort: CohortSummary) -> bool:
    """Return whether `view` has ABIDE's directory names or, without them, its atlas and sites."""
    steps, abide_sites = (
        view.preprocessing,
        {*abide.SITES, *map(abide.get_institution, abide.SITES)},
    )
    return steps.get("strategy") in abide.STRATEGIES or (
        steps.keys() == {"atlas"}
        and steps["atlas"] in abide.ATLASES
        and {site.upper() for site in cohort.sites} <= abide_sites
    )


def _format_view(view: ViewSummary) -> str:
    steps = view.preprocessing
    details = [", ".join(f"{key} {value}" for key, value in steps.items()) or view.name]
    if source := ATLAS_CITATIONS.get(steps.get("atlas", "")):
        details.append(source)
    if view.mapping:
        details.append("mapped from the source atlas by spatial overlap")
    content = "time series" if view.kind == "series" else "a connectivity matrix"
    return f"{content} of {len(view.regions):,} regions ({'; '.join(details)})"
