"""The devices and processes that a sweep may use."""

from dataclasses import dataclass

from eigen_trainer.ops.placement import Placement


@dataclass(frozen=True)
class Resources:
    device: str = "auto"
    graphs: bool = True
    jobs: int | None = None
    scheduler: str | None = None

    def placement(self) -> Placement:
        """This process's own. It only hands out trials to a cluster, and needs no card for that."""
        if self.scheduler and self.device.startswith("cuda"):
            return Placement.named("auto", self.graphs)
        return Placement.named(self.device, self.graphs)
