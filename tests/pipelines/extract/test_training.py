from random import Random

import numpy as np
import pytest

from herder.pipelines.extract.model import Model
from herder.pipelines.extract.outline import outline_page
from herder.pipelines.extract.page import decoded_markup, main_content
from herder.pipelines.extract.training.examples import domain_of, make_examples
from herder.pipelines.extract.training.labels import align_snippets, align_text


def test_only_the_copy_of_a_heading_that_is_in_the_text_is_labelled():
    blocks = ["How it works", "Sign in", "Prices", "Help", "Jobs", "How it works", "Water goes in at the top.", "Share"]
    assert align_text(blocks, "How it works\n\nWater goes in at the top.").tolist() == [0, 0, 0, 0, 0, 1, 1, 0]


def test_snippets_label_only_their_blocks():
    np.testing.assert_array_equal(align_snippets(["a b c", "d e", "f"], ["b  c"], ["f"]), [1, np.nan, 0])


@pytest.mark.parametrize("url", ["https://www.example.com/a", "http://shop.example.co.uk", "saved::example.de.a.html"])
def test_all_of_a_sites_hosts_are_one_domain(url):
    assert domain_of(url) == "example"


def test_training_learns_a_rule_that_holds_on_a_new_page():
    from herder.pipelines.extract.training.fit import fit

    random = Random(0)

    def row(number):
        lines = [(random.choice(["wheat", "chaff"]), " ".join(random.choices("abcdef", k=9))) for _ in range(12)]
        html = "".join(f"<p class={name}>{text}</p>" for name, text in lines)
        text = "\n".join(text for name, text in lines if name == "wheat")
        return {"url": f"https://site{number}.org", "html": html.encode(), "charset": None, "text": text, "source": ""}

    model = Model(fit(list(make_examples(row(number) for number in range(120)))))
    new = row(120)
    assert main_content(outline_page(decoded_markup(new["html"], None)), model).text == new["text"]
