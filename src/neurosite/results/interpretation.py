"""The records of `interpretation.json`."""

from neurosite.support.records import Real, Record


class Edge(Record):
    """An edge's importance. `first` and `second` are region indices in the view.

    For a multiclass target, `value` has the largest magnitude over classes, and `toward` names that
    class.
    """

    first: int
    second: int
    value: Real
    sign_agreement: Real | None = None
    other_group: Real | None = None
    toward: str | None = None


class NetworkPair(Record):
    """`value` is the mean importance of its `edges`."""

    network_a: str
    network_b: str
    edges: int
    value: Real
    p_fwe: Real | None = None


class Importance(Record):
    """The importance of each region of one view, over folds, and its top edges.

    `stability` is the correlation of edge importance between models of two disjoint halves of the
    cohort, so its null value is 0. Results of 0.2.0 have instead a correlation between overlapping
    folds, with `share_of_folds_in_top_tenth` and each edge's `sign_agreement`; all three are high
    on noise. `all_edges` follows the upper triangle, row by row. `p_fwe` requires permutations.
    """

    mean: list[Real]
    sd: list[Real]
    stability: Real
    edges: list[Edge]
    share_of_folds_in_top_tenth: list[Real] | None = None
    all_edges: list[float] | None = None
    p_fwe: list[float] | None = None
    networks: list[NetworkPair] | None = None


class MeasureImportance(Record):
    """The importance of each column of one table. `stability` and `toward` are as for edges."""

    measures: list[str]
    mean: list[Real]
    sd: list[Real]
    stability: Real
    toward: list[str] | None = None


class Embedding(Record):
    x: list[Real]
    y: list[Real]
    site: list[str]
    label: list[int]


class LossCurve(Record):
    """The loss by epoch, over the folds that reached that epoch."""

    mean: list[Real]
    min: list[Real]
    max: list[Real]


class ModelInterpretation(Record):
    # By view; empty unless the model uses scans and beats chance.
    importance: dict[str, Importance]
    embedding: Embedding | None
    curves: dict[str, LossCurve]
    measures: dict[str, MeasureImportance] | None = None  # by table


class PrincipalComponent(Record):
    explained_variance: Real
    by_site: dict[str, list[Real]]


class ConnectomeSummary(Record):
    """Descriptive statistics of one view in the whole cohort. No model uses them."""

    anticorrelated: dict[str, list[Edge]]  # by stratum of the target
    first_component: PrincipalComponent


class Interpretation(Record):
    """Each model's feature importance, and each view's descriptive statistics."""

    models: dict[str, ModelInterpretation]
    views: dict[str, ConnectomeSummary]
