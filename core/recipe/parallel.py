"""Settings for how pretraining uses its devices. None is part of a key, so a run can go on under others."""

from typing import Annotated

from pydantic import BeforeValidator

from .fields import Count, Positive, Section


class Parallel(Section):
    tensor: Count = 1
    """Ranks that split each of pretraining's matrices."""
    context: Count = 1
    """Ranks that split each sequence."""
    pipeline: Count = 1
    """Ranks that split the layers."""
    data: Count | None = None
    """Ranks that split each batch, the weights and the optimizer. By default, all that the other degrees leave."""
    long_context: Count | None = None
    """The `context` degree after the initial stage. Its further ranks are taken from `data`."""
    interleave: Count = 1
    """Stages of the pipeline on each of its ranks."""
    micro_batches: Count | None = None
    """Passes that each data rank cuts its share of a batch into. By default, as few as suit memory and pipeline."""
    reshard: bool = False
    """Free each layer's gathered weights after its forward pass. It saves memory and gathers twice."""


class Pretrainer(Section):
    parallel: Annotated[Parallel, BeforeValidator(lambda given: {} if given is None else given)] = Parallel()
    compile: bool | None = None
    """Pretrain with `torch.compile`. By default only on a GPU, in a stage long enough to repay it."""
    keep_checkpoints: Count = 2
    """How many of a running pretraining stage's latest checkpoints are kept."""
    device_gigabytes: Positive | None = None
    """The memory that one rank may use. By default most of the device's, which `herder plan` takes to have 80."""
    peak_teraflops: Positive | None = None
    """One rank's peak speed, for MFU. By default the maker's figure for a known GPU, or else a measurement."""
