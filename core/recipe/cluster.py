"""Settings for where corpus jobs run."""

from typing import Any, Self

from pydantic import Field, model_validator

from .fields import Count, Section, Words


class Cluster(Section):
    workers: Count | None = None
    """Processes for corpus jobs. By default one for each core."""
    address: str | None = None
    """A running Dask scheduler, such as `tcp://head:8786`, in place of a local cluster."""
    cluster: str | None = None
    """A Dask cluster for herder to start and stop: `slurm`, `pbs`, `sge`, `lsf`, `htcondor`, or `module:Class`."""
    cluster_options: dict[str, Any] = Field(default_factory=dict)
    """The arguments of that cluster's class, such as `{queue: cpu, cores: 32, memory: 128GB}`."""
    runner: str = "DaskRunner"
    """The Beam runner. `FnApiRunner` runs every job in herder's own process."""
    runner_options: Words = ()
    """Beam's pipeline options for another runner, such as `[--flink_master=head:8081]`."""

    @model_validator(mode="after")
    def check_cluster(self) -> Self:
        if sum(map(bool, (self.address, self.cluster, self.runner != "DaskRunner"))) > 1:
            raise ValueError("give only one of address, cluster and runner")
        if self.cluster_options and not self.cluster:
            raise ValueError("cluster_options need a cluster")
        if self.cluster and not self.workers:
            raise ValueError("a cluster needs a number of workers")
        return self

    @property
    def elsewhere(self) -> bool:
        """Whether workers may be on other machines."""
        return bool(self.address or self.cluster) or self.runner not in ("DaskRunner", "FnApiRunner")
