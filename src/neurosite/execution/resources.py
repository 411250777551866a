"""The computing resources of an analysis."""

from neurosite.features.store import FeatureStore
from neurosite.support.errors import NeurositeError
from neurosite.support.records import Record
from neurosite.support.resource_limits import resolve_core_count


class Resources(Record):
    """Options that leave the method unchanged. A GPU changes only rounding and dropout masks."""

    jobs: int | None
    device: str | None
    scheduler: str | None
    cache: bool

    def validate(self) -> "Resources":
        resolve_core_count(self.jobs)
        if self.device not in (None, "auto", "cpu", "cuda"):
            raise NeurositeError(f"`device` must be auto, cpu or cuda; got {self.device!r}.")
        if self.device == "cuda" and not self.scheduler:
            self.uses_gpu()
        return self

    def uses_gpu(self) -> bool:
        from neurosite.models.neural.devices import resolve_device

        return resolve_device(self.device or "auto").type == "cuda"

    @property
    def feature_store(self) -> FeatureStore:
        return FeatureStore(self.jobs, self.cache)
