import gc
import weakref

import numpy as np

from herder.models.memory import WORTH_COLLECTING_BYTES, cycle_collector, keeping_freed_memory


def test_a_large_job_that_refers_to_itself_is_freed_when_it_ends(hardware):
    cycle_collector.cache_clear()
    with keeping_freed_memory(hardware):
        trainer = [np.ones(2 * WORTH_COLLECTING_BYTES, np.uint8)]
        trainer.append(trainer)
        weights = weakref.ref(trainer[0])
        gc.collect()  # It has grown old, as a trainer does, so only a full collection finds it.
        del trainer
    assert weights() is None
