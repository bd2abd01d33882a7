"""The question that a chat model is asked about a document, and the reading of its answer."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from charset_normalizer import from_bytes

from ...core.errors import UserError
from ...core.files import open_file
from ...core.inputs import find_file
from ...core.recipe.classifiers import Labelling

SHIPPED = Path(__file__).with_name("rubrics")
TOPICS = (
    "arts", "business", "education", "entertainment", "food", "games", "health", "history", "home", "law", "politics",
    "religion", "science", "shopping", "sports", "technology", "travel", "other",
)  # fmt: skip
LONGEST = 1 << 18
THOUGHTS = re.compile(r"^.*</think>|<think>.*$", re.DOTALL)
MARKS = r"[\s*_`\"'\[(]*"
# Not the start of a range or a list, which is a model repeating the question.
NUMBER = r"(-?\d{1,9}(?:\.\d+)?)(?!\d|\.\d|,\d|\s*(?:-|–|to|or)\s*\d)(?:\s*(?:/|out of)\s*(\d{1,9}))?"


@dataclass(frozen=True)
class Rubric:
    instructions: str
    scale: tuple[int, int]
    classes: tuple[str, ...]
    explain: bool
    characters: int

    @classmethod
    def read(cls, config: Labelling) -> Self:
        shipped = {path.stem: path for path in SHIPPED.glob("*.txt")}
        if config.rubric not in shipped and "://" not in config.rubric and not Path(config.rubric).is_file():
            raise UserError(f'The rubric "{config.rubric}" is neither a file nor one of {", ".join(sorted(shipped))}.')
        with open_file(find_file(str(shipped.get(config.rubric, config.rubric)))) as file:
            data = file.read(LONGEST + 1)
        instructions = "\n".join(str(from_bytes(data).best() or "").strip().splitlines())
        if not instructions or len(data) > LONGEST:
            raise UserError(f"{config.rubric} should be a text of under {LONGEST >> 10} KB that says how to grade.")
        classes = config.classes or (TOPICS if config.rubric == "topic" else ())
        return cls(instructions, config.scale, classes, config.explain, config.characters)

    @property
    def column(self) -> str:
        return "label" if self.classes else "score"

    def question(self, text: str) -> str:
        """The instructions come last, so that they, and not a page's own, are what the model has just read."""
        document = re.sub(r"(?i)<(/?document)>", r"‹\1›", text[: self.characters])
        if self.classes:
            verdict = f'"Label:" and then one of: {", ".join(self.classes)}'
        else:
            verdict = f'"Score:" and then a whole number from {self.scale[0]} to {self.scale[1]}'
        form = "Give your reasons in two sentences. End with" if self.explain else "Answer with nothing but"
        return f"<document>\n{document}\n</document>\n\n{self.instructions}\n\n{form} {verdict}."

    def verdict(self, answer: str, whole: bool = True) -> float | str | None:
        """The last that is announced, or else one that stands alone and opens the answer. Nothing is guessed."""
        answer = THOUGHTS.sub("", answer).strip()
        names = {name.casefold(): name for name in self.classes}
        value = f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?!\\w)" if names else NUMBER
        announced = rf"(?:score|grade|rating|label|class|topic){MARKS}(?::|=|\bis\b|\bof\b){MARKS}{value}"
        ending = r"(?::|$)" if whole else r"(?=\n)"
        alone = [*re.finditer(rf"(?m)^{MARKS}{value}[ *_`\"'\]).]*{ending}", answer := answer.casefold())]
        if not (found := [*re.finditer(announced, answer)][-1:] or alone * (len(alone) == 1 and not alone[0].start())):
            return None
        if names:
            return names[found[0][1]]
        score, out_of = float(found[0][1]), found[0][2]
        return (
            score if self.scale[0] <= score <= self.scale[1] and int(out_of or self.scale[1]) == self.scale[1] else None
        )
