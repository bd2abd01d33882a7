"""The stages of post-training. Each says what its result depends on, and imports torch only to do its work."""

from .averaging import average_models
from .measuring import compare_answers, evaluate, mark_answers
from .sampling import check_picks, rejection_sample, score_answers
from .training import adopt, align, finetune, train_reward_model

__all__ = [
    "adopt",
    "align",
    "average_models",
    "check_picks",
    "compare_answers",
    "evaluate",
    "finetune",
    "mark_answers",
    "rejection_sample",
    "score_answers",
    "train_reward_model",
]
