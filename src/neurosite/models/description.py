"""The description of a model in the methods section of a report."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from neurosite.features.scan_features import CONNECTOME_DESCRIPTIONS
from neurosite.support.records import Record
from neurosite.support.text_formatting import join_words

PATTERN_IMPORTANCE, KERNEL_IMPORTANCE = (
    "within-site activation pattern",
    "second-convolution kernel weights",
)
# The measures of importance that results of 0.3.0 or earlier name.
POOLED_PATTERN_IMPORTANCE, GRADIENT_IMPORTANCE = "activation pattern", "mean gradient"
KERNEL_GRADIENT_IMPORTANCE = "second-convolution weights"
SITE_CORRECTION_STEP = (
    "a correction of leave-one-out scores where site was associated with the label"
)
MIXUP_STEP = "training scans mixed in pairs (Zhang et al. 2018)"
REGRESSION_TERMS = {
    "ridge classifier": "ridge regression",
    "logistic regression": "ridge regression",
    "vector machine": "vector regression",
    "classifier": "regressor",
}
# The connectomes that are computed from time series. The others are functions of a matrix.
_CORRELATION_REGEX = (
    f"(?:{CONNECTOME_DESCRIPTIONS['pearson']}|{CONNECTOME_DESCRIPTIONS['spearman']})"
)
CORRELATION_PATTERN = re.compile(f"{_CORRELATION_REGEX}(?: or {_CORRELATION_REGEX})?")
SUPPLIED_MATRICES_TEXT = "the supplied connectivity matrices"
PHENOTYPES_SUFFIX = " + phenotypes"  # ends the name of a model that uses them


class ModelDescription(Record):
    """Phrases that describe a model with its settings. Citations match the reference list.

    Attributes
    ----------
    kind : str
        As in "a linear support vector machine".
    edges : str
        As in "Pearson correlations"; empty if `kind` includes it.
    steps : tuple of str
        As in "ComBat harmonisation".
    importance : tuple of str
        Its measure of importance; several if tuning chooses between them.
    uses_brain : bool
    encoder : str
        Equal for networks that differ only in whether they have an adversary.
    has_adversary : bool
    phenotypes : tuple of str
        The phenotypes that it uses in addition to brain data.
    uses_pipeline_directions : bool
        Whether it gave weight to the directions in which preprocessing moves connectomes. Of
        several folds, whether most did.
    """

    kind: str
    edges: str = ""
    steps: tuple[str, ...] = ()
    importance: tuple[str, ...] = (PATTERN_IMPORTANCE,)
    uses_brain: bool = True
    encoder: str = ""
    has_adversary: bool = False
    phenotypes: tuple[str, ...] = ()
    uses_pipeline_directions: bool = False

    def add_steps(self, steps: dict[str, object]) -> "ModelDescription":
        """Add each step whose value is true."""
        return replace(self, steps=(*self.steps, *(step for step in steps if steps[step])))

    def remove_steps(self, steps: Collection[str]) -> "ModelDescription":
        """Remove each of `steps`."""
        return replace(self, steps=tuple(step for step in self.steps if step not in steps))

    def adapt_to_views(self, view_kinds: Mapping[str, str]) -> "ModelDescription":
        """Name the supplied matrices where a view has no time series to correlate.

        `view_kinds` gives "series" or "matrix" for the name of each view.
        """
        matrix_views = [name for name, kind in view_kinds.items() if kind == "matrix"]
        if not matrix_views or SUPPLIED_MATRICES_TEXT in self.kind + self.edges:
            return self

        def substitute(match: re.Match[str]) -> str:
            if len(matrix_views) == len(view_kinds):
                return SUPPLIED_MATRICES_TEXT
            return f"{match[0]} (for {join_words(matrix_views)}, {SUPPLIED_MATRICES_TEXT})"

        kind, edges = (
            CORRELATION_PATTERN.sub(substitute, text) for text in (self.kind, self.edges)
        )
        return replace(self, kind=kind, edges=edges)

    def to_regression(self) -> "ModelDescription":
        """Replace classification terms with their regression equivalents."""
        kind = self.kind
        for old, new in REGRESSION_TERMS.items():
            kind = kind.replace(old, new)
        return replace(self, kind=kind).remove_steps([SITE_CORRECTION_STEP])

    def format_sentence(self, name: str) -> str:
        edges = f", on {self.edges}" if self.edges else ""
        steps = f", with {join_words(self.steps)}" if self.steps else ""
        if len(self.steps) > 2:
            steps = f", with {'; '.join(self.steps[:-1])}; and {self.steps[-1]}"
        return f"{name} was {self.kind}{edges}{steps}."


def merge_descriptions(descriptions: Sequence[ModelDescription]) -> ModelDescription:
    """Describe the models of several folds. A step that only some ran gets its fold count."""
    step_counts, total = Counter(s for d in descriptions for s in d.steps), len(descriptions)
    return replace(
        descriptions[0],
        kind=join_words(dict.fromkeys(d.kind for d in descriptions), "or"),
        edges=join_words(dict.fromkeys(d.edges for d in descriptions), "or"),
        steps=tuple(
            step if count == total else f"{step} (in {count} of {total} folds)"
            for step, count in step_counts.items()
        ),
        importance=tuple(dict.fromkeys(name for d in descriptions for name in d.importance)),
        has_adversary=any(d.has_adversary for d in descriptions),
        uses_pipeline_directions=2 * sum(d.uses_pipeline_directions for d in descriptions) > total,
    )
