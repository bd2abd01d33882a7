"""The stages of post-training. Each says what its result depends on, and imports torch only to do its work."""

from .averaging import average_models
from .labelling import Asking, answer_twice, blind_pairs, label_by_judge, label_by_people, label_by_rule
from .measuring import compare_answers, evaluate, mark_answers
from .sampling import check_picks, rejection_sample, score_answers
from .training import adopt, align, finetune, train_reward_model

__all__ = [
    "Asking",
    "adopt",
    "align",
    "answer_twice",
    "average_models",
    "blind_pairs",
    "check_picks",
    "compare_answers",
    "evaluate",
    "finetune",
    "label_by_judge",
    "label_by_people",
    "label_by_rule",
    "mark_answers",
    "rejection_sample",
    "score_answers",
    "train_reward_model",
]
