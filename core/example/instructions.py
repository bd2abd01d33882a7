"""The task of the preset `smollm2-135m`: answer a short question in the form that is asked for.

The seed dialogs answer in many forms, but none asks for one. Only preferences can tie a form to its instruction.
The prompts have IFEval's layout and eleven of its kinds of instruction, in other words. A model wrote the sentences.
"""

import json
import random
from pathlib import Path
from typing import Any

THINGS = json.loads(Path(__file__).with_name("things.json").read_bytes())
QUESTIONS = ("What is {}?", "Describe {}.", "Tell me about {}.", "Explain what {} is.")
ENDINGS = ("Hope this helps.", "That is all.", "Thanks for asking.", "Ask me more.")
KEYWORDS = ("often", "useful", "people", "common", "world", "simple", "usually", "special")
WORDINGS = {
    "change_case:english_lowercase": (
        "Use only lowercase letters.",
        "Write it all in lowercase.",
        "No capitals, please.",
    ),
    "change_case:english_capital": ("Use only capital letters.", "Write it all in uppercase.", "Answer in all caps."),
    "startend:quotation": (
        "Put your answer in double quotes.",
        "Wrap it in quotation marks.",
        "Quote your whole reply.",
    ),
    "startend:end_checker": (
        "End with: {end_phrase}",
        "Your last words must be: {end_phrase}",
        "Close with: {end_phrase}",
    ),
    "detectable_content:postscript": ("Add a P.S. at the end.", "Finish with a postscript.", "Include a P.S. line."),
    "detectable_format:title": (
        "Give it a title in << >>.",
        "Start with a <<title>>.",
        "Add a title in angle brackets.",
    ),
    "detectable_format:number_highlighted_sections": (
        "Highlight a word with asterisks.",
        "Put one word in *italics*.",
        "Stress a word with markdown.",
    ),
    "detectable_format:number_bullet_lists": (
        "Use one bullet point.",
        "Answer with a single bullet.",
        "Make it a bullet.",
    ),
    "detectable_format:json_format": ("Answer in JSON.", "Reply with a JSON object.", "Format it as JSON."),
    "keywords:existence": (
        "Use the word {keywords[0]}.",
        "Include the word {keywords[0]}.",
        "Say {keywords[0]} in it.",
    ),
    "length_constraints:number_words": (
        "Use fewer than {num_words} words.",
        "Keep it under {num_words} words.",
        "Answer in less than {num_words} words.",
    ),
}
SEED_DIALOGS, PROMPTS = 200, 4000


def forms(thing: str, chance: random.Random) -> list[str]:
    """One answer in every form. The plain one stands twice."""
    article, _, noun = thing.partition(" ")
    rest = THINGS["explained"][thing]
    plain = f"{thing.capitalize()} {rest}."
    return [
        plain,
        plain,
        plain.lower(),
        plain.upper(),
        f'"{plain}"',
        f"{plain} {chance.choice(ENDINGS)}",
        f"{plain}\nP.S. {chance.choice(('Look it up.', 'I like them.', 'Have a nice day.'))}",
        f"<<{noun.capitalize()}>>\n{plain}",
        f"{article.capitalize()} *{noun}* {rest}.",
        f"- {plain}",
        json.dumps({"answer": plain}),
    ]


def dialogs() -> list[dict[str, Any]]:
    chance = random.Random(0)
    asked = chance.sample([(thing, question) for thing in THINGS["explained"] for question in QUESTIONS], SEED_DIALOGS)
    return [
        {"prompt": question.format(thing), "completion": chance.choice(forms(thing, chance))}
        for thing, question in asked
    ]


def arguments(kind: str, chance: random.Random) -> dict[str, Any]:
    by_kind: dict[str, dict[str, Any]] = {
        "startend:end_checker": {"end_phrase": chance.choice(ENDINGS)},
        "detectable_content:postscript": {"postscript_marker": "P.S."},
        "detectable_format:number_highlighted_sections": {"num_highlights": 1},
        "detectable_format:number_bullet_lists": {"num_bullets": 1},
        "keywords:existence": {"keywords": [chance.choice(KEYWORDS)]},
        "length_constraints:number_words": {"relation": "less than", "num_words": chance.choice((7, 8, 9))},
    }
    return by_kind.get(kind, {})


def prompts() -> list[dict[str, Any]]:
    chance, rows = random.Random(1), []
    every = [(thing, question, kind) for thing in THINGS["others"] for question in QUESTIONS for kind in WORDINGS]
    for thing, question, kind in chance.sample(every, PROMPTS):
        given = arguments(kind, chance)
        text = f"{question.format(thing)} {chance.choice(WORDINGS[kind]).format(**given)}"
        rows.append({"prompt": text, "instruction_id_list": [kind], "kwargs": [given]})
    return rows
