"""TRL's config for a stage: herder's settings, and the options that a recipe passes through."""

import math
import re
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from accelerate.state import AcceleratorState

from ...core.errors import UserError
from ...core.recipe.training import Training
from ..hardware import Hardware
from ..trackers import check_trackers

# The rest concern data, batches, devices and checkpoints, which herder arranges. They would be ignored in silence.
PASSED = re.compile(
    r"(lr_scheduler|adam|logging|trackio|f)_\w+|optim\w*|weight_decay|max_grad_norm|tf32|neftune_noise_alpha"
    r"|report_to|run_name|project|eval_(strategy|steps|delay|on_start)|full_determinism|activation_checkpointing_kwargs"
    r"|disable_dropout|loss_type|loss_weights|label_smoothing|discopop_tau|center_rewards_coefficient"
)
INSTEAD = {
    r"learning_rate|max_length|beta": r"the stage's own \g<0>",
    r"num_train_epochs|max_steps": "the stage's epochs or steps",
    r"warmup_steps": "the stage's warmup",
    r"per_device_train_batch_size|gradient_accumulation_steps": "the stage's batch_size",
    r"sync_ref_model|ref_model_\w+": "dpo.reference_decay",
    r"(gradient|activation)_checkpointing": "engine.activation_checkpointing",
    r"bf16|fp16": "engine.precision",
    r"fsdp\w*|deepspeed": "engine.sharding",
    r"save_\w+": "engine.checkpoint_seconds",
    r"(data_)?seed": "the recipe's seed",
}
# These are computed across a forward pass, so they would depend on how a batch is cut.
BY_PASS = {"aot", "aot_unpaired", "sft"}


def check_options(kind: Any, options: dict[str, Any]) -> None:
    known = {field.name: field for field in fields(kind)}
    for name in options:
        if name not in known:
            nearest = get_close_matches(name, known, cutoff=0)[0]
            raise UserError(f'trl.{name} is not an option of TRL\'s {kind.__name__}. Did you mean "{nearest}"?')
        if not PASSED.fullmatch(name):
            ways = [found.expand(way) for names, way in INSTEAD.items() if (found := re.fullmatch(names, name))]
            advice = f"Set {ways[0]}." if ways else "It would have no effect on a prefix batch."
            raise UserError(f"trl.{name} cannot be passed to TRL. {advice}")
    for loss in re.findall(r"\w+", str(options.get("loss_type", ""))):
        if loss in BY_PASS:
            raise UserError(f"trl.loss_type cannot be {loss}, whose gradient depends on how a batch is cut.")
        # TRL lists its losses only in the option's help, and would find a wrong one after the reference's pass.
        if not re.search(rf"['\"]{loss}['\"]", known["loss_type"].metadata["help"]):
            raise UserError(f'trl.loss_type is "{loss}", which TRL\'s {kind.__name__} does not have.')


def trl_config(kind: Any, config: Training, examples: int, seed: int, hardware: Hardware, folder: Path) -> Any:
    """The rate and activation checkpointing are set later, when the model is known."""
    options = config.trl.model_dump()
    check_options(kind, options)
    steps = config.steps or math.ceil(config.epochs * math.ceil(examples / config.batch_size))
    # Accelerate keeps one device for the whole process, and refuses to change it.
    AcceleratorState._reset_state(reset_partial_state=True)
    ours = {
        "output_dir": str(folder),
        "max_steps": steps,
        "per_device_train_batch_size": config.batch_size,
        # A warm-up's first step has a rate of 0, which a run of a step or two cannot spare.
        "warmup_steps": math.ceil(config.warmup * steps) if steps > 3 else 0,
        "seed": seed,
        "use_cpu": hardware.device == "cpu",
        # Forward passes are under herder's own autocast.
        "bf16": False,
        "activation_checkpointing": False,
        "remove_unused_columns": False,
        "dataloader_pin_memory": False,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": list(hardware.report_to),
        "run_name": "-".join(folder.parent.with_suffix("").parts[-2:]),
        "disable_tqdm": True,
    }
    try:
        arguments = kind(**ours | options)
    except (ImportError, TypeError, ValueError) as error:
        raise UserError(f"TRL refuses the stage's options: {error}") from None
    check_trackers(arguments.report_to)
    arguments.report_to = arguments.report_to if hardware.rank == 0 else []
    # With several GPUs in one process the trainer would choose DataParallel, which TRL refuses.
    arguments._n_gpu = min(arguments.n_gpu, 1)
    return arguments
