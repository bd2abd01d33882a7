import pytest

from herder.core.inputs import find_model
from herder.core.recipe.training import Decoding
from herder.models.chat import Conversation


@pytest.mark.parametrize("settings", [{}, {"family": "mistral", "sliding_window": 8}])
def test_a_conversation_reads_each_turn_once_and_says_what_reading_all_again_would(make_base, hardware, settings):
    source, decoding = find_model(make_base(**settings)), Decoding(temperature=0, max_new_tokens=6)
    kept, afresh = (Conversation(source, decoding, hardware) for _ in range(2))
    afresh.cache, read = None, {kept: [], afresh: []}
    for own, counts in read.items():
        table = own.loaded.model.get_input_embeddings()
        table.register_forward_pre_hook(lambda _, inputs, counts=counts: counts.append(inputs[0].numel()))
    # These outgrow the context, so the oldest turns are forgotten too.
    for turn in range(13):
        assert kept.say(f"Name {turn} fruits.") == afresh.say(f"Name {turn} fruits.")
        if turn == 4:
            assert sum(read[kept]) < sum(read[afresh]) / 2
    assert len(kept.turns) < 26
