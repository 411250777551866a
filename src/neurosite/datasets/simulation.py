"""Simulated multi-site cohorts whose truth is known."""

from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neurosite.cohort.cohort import Cohort, ScanRuns, View
from neurosite.cohort.origin import SIMULATION_KEY, register_origin
from neurosite.support.errors import NeurositeError
from neurosite.support.files import compute_digest
from neurosite.targets import BinaryTarget

NETWORK_COUNT = 6
SUBJECT_LOADING_STD = 0.2
MOVING_AVERAGE_WEIGHT = 0.5  # of the previous volume


@dataclass(frozen=True)
class Simulation:
    """Time series from shared networks, whose loadings differ by subject, site and group.

    Parameters
    ----------
    people, sites, regions, volumes : int
        The numbers of participants, sites, regions, and volumes in each scan.
    effect : float
        How much the positive class raises the coupling among the `planted` regions. 0 is none.
    site_effect : float
        How far each site moves every region's loadings.
    confounding : float
        From 0 to 1. Sites alternate between (1 + c) / 2 and (1 - c) / 2 positive.
    motion_effect : float
        How much head motion adds a signal that a third of the regions share.
    motion_confounding : float
        How many standard deviations more the positive class moves.
    seed : int
        Fixes the networks, the sites and the planted regions.
    sample : int
        Another value draws other participants from the same sites.
    """

    people: int = 200
    sites: int = 4
    regions: int = 30
    volumes: int = 120
    effect: float = 0.6
    site_effect: float = 0.15
    confounding: float = 0.0
    motion_effect: float = 0.0
    motion_confounding: float = 0.0
    seed: int = 0
    sample: int = 0

    def __post_init__(self) -> None:
        if not (
            1 <= self.sites <= self.people and self.regions >= 3 and 0 <= self.confounding <= 1
        ):
            raise NeurositeError(
                "A simulation needs a participant for each site, 3 regions or more, and a "
                f"confounding from 0 to 1; got {self}."
            )

    def _make_rng(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    @cached_property
    def planted(self) -> NDArray[np.intp]:
        """The regions that carry the group effect."""
        return np.sort(self._make_rng(1).permutation(self.regions)[: max(self.regions // 6, 2)])

    @cached_property
    def _site_loadings(self) -> NDArray[np.float64]:
        common_loadings = 0.4 * self._make_rng(2).standard_normal((NETWORK_COUNT, self.regions))
        return common_loadings + self.site_effect * self._make_rng(3).standard_normal(
            (self.sites, *common_loadings.shape)
        )

    @cached_property
    def _motion_regions(self) -> NDArray[np.intp]:
        return self._make_rng(4).permutation(self.regions)[: max(self.regions // 3, 2)]

    def series(
        self, subject_index: int, site: int, label: int, motion: float
    ) -> NDArray[np.floating]:
        """Draw one participant's time series.

        Parameters
        ----------
        subject_index, site, label : int
        motion : float
            The mean framewise displacement, in millimetres.

        Returns
        -------
        ndarray of shape (volumes, regions)
        """
        rng = self._make_rng(5, self.sample, subject_index)
        loadings = np.zeros((NETWORK_COUNT + 2, self.regions))
        loadings[:NETWORK_COUNT] = rng.normal(self._site_loadings[site], SUBJECT_LOADING_STD)
        loadings[-2, self.planted] = rng.normal(0.4 + self.effect * label, SUBJECT_LOADING_STD)
        loadings[-1, self._motion_regions] = self.motion_effect * motion / 0.1
        sources = rng.standard_normal((self.volumes + 1, len(loadings)))
        series = sources @ loadings + rng.standard_normal((self.volumes + 1, self.regions))
        return series[1:] + MOVING_AVERAGE_WEIGHT * series[:-1]

    def cohort(self) -> Cohort:
        """Build the cohort. Scans are drawn when they are read, so they take no memory.

        Returns
        -------
        Cohort
        """
        rng = self._make_rng(6, self.sample)
        sites = np.arange(self.people) % self.sites
        labels = np.zeros(self.people, dtype=np.int64)
        for site in range(self.sites):
            members = rng.permutation(np.flatnonzero(sites == site))
            positive_fraction = (1 + self.confounding * (-1) ** site) / 2
            labels[members[: round(positive_fraction * len(members))]] = 1
        motion = 0.1 * np.exp(0.5 * rng.normal(self.motion_confounding * (labels - 0.5)))
        iq = rng.normal(rng.normal(105, 4, self.sites)[sites], 12)
        subject_frame = pd.DataFrame(
            {
                "subject": [f"sim-{self.sample}-{index:05d}" for index in range(self.people)],
                "site": [f"site-{site + 1:02d}" for site in sites],
                "label": labels,
                "age": rng.normal(rng.uniform(12, 30, self.sites)[sites], 2.5).round(1),
                "sex": (rng.random(self.people) < 0.75).astype(float),
                "fiq": iq.round(),
                "viq": rng.normal(iq, 7).round(),
                "piq": rng.normal(iq, 7).round(),
                "mean_fd": motion.round(4),
            }
        )
        scans = tuple(
            SimulatedScan(self, index, *values)
            for index, values in enumerate(
                zip(sites.tolist(), labels.tolist(), motion, strict=True)
            )
        )
        regions = tuple(str(number + 1) for number in range(self.regions))
        view = View("simulated", "series", regions, scans)
        target = BinaryTarget(("control", "patient"))
        return Cohort(subject_frame, subject_frame.astype(str), (view,), target, simulated=True)


@dataclass(frozen=True)
class SimulatedScan:
    simulation: Simulation
    person: int  # the subject's index; the field names are part of the fingerprint
    site: int
    label: int
    motion: float

    @property
    def name(self) -> str:
        return f"simulated scan {self.person}"

    def compute_fingerprint(self) -> str:
        return compute_digest(np.__version__, asdict(self))

    def read(self) -> ScanRuns:
        return ScanRuns([self.simulation.series(self.person, self.site, self.label, self.motion)])


def simulate(
    *,
    people: int = Simulation.people,
    sites: int = Simulation.sites,
    regions: int = Simulation.regions,
    volumes: int = Simulation.volumes,
    effect: float = Simulation.effect,
    site_effect: float = Simulation.site_effect,
    confounding: float = Simulation.confounding,
    motion_effect: float = Simulation.motion_effect,
    motion_confounding: float = Simulation.motion_confounding,
    seed: int = Simulation.seed,
    sample: int = Simulation.sample,
) -> Cohort:
    """Simulate a multi-site cohort.

    Parameters
    ----------
    people, sites, regions, volumes : int
        The numbers of participants, sites, regions, and volumes in each scan.
    effect, site_effect, confounding, motion_effect, motion_confounding : float
        As in `Simulation`.
    seed : int
        Fixes the networks, the sites and the planted regions.
    sample : int
        Another value draws other participants from the same sites.

    Returns
    -------
    Cohort

    Examples
    --------
    >>> import neurosite as ns
    >>> ns.simulate(people=60, sites=3)
    <Cohort of 60 participants at 3 sites: simulated (30 regions)>
    """
    simulation = Simulation(
        people,
        sites,
        regions,
        volumes,
        effect,
        site_effect,
        confounding,
        motion_effect,
        motion_confounding,
        seed,
        sample,
    )
    return register_origin(simulation.cohort(), {SIMULATION_KEY: asdict(simulation)})
