"""The question that a chat model is asked about a text, and the reading of its answer."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ...core.errors import UserError
from ...core.files.text import read_text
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


def read_instructions(name: str, folder: Path) -> str:
    """From a user's file, or from one that ships in the folder."""
    shipped = {path.stem: path for path in folder.glob("*.txt")}
    if name not in shipped and "://" not in name and not Path(name).is_file():
        raise UserError(f'The rubric "{name}" is neither a file nor one of {", ".join(sorted(shipped))}.')
    if not (instructions := read_text(find_file(str(shipped.get(name, name))), LONGEST).strip()):
        raise UserError(f"{name} is empty. It should be a text that says how to grade.")
    return instructions


@dataclass(frozen=True)
class Rubric:
    instructions: str
    scale: tuple[int, int] = (1, 5)
    classes: tuple[str, ...] = ()
    explain: bool = False
    characters: int | None = None
    """How much of each text is shown. By default all."""

    @classmethod
    def read(cls, config: Labelling) -> Self:
        classes = config.classes or (TOPICS if config.rubric == "topic" else ())
        return cls(read_instructions(config.rubric, SHIPPED), config.scale, classes, config.explain, config.characters)

    @property
    def column(self) -> str:
        return "label" if self.classes else "score"

    @property
    def choices(self) -> list[str]:
        """Every verdict, as it is asked for."""
        return [f"{self.column.title()}: {value}" for value in self.classes or range(self.scale[0], self.scale[1] + 1)]

    def question(self, document: str | None = None, **texts: str) -> str:
        """The instructions come last, so that they, and not a text's own, are what the model has just read."""
        texts = texts if document is None else {"document": document}
        tag = re.compile(f"(?i)<(/?(?:{'|'.join(texts)}))>")
        shown = {name: tag.sub(r"‹\1›", text[: self.characters]) for name, text in texts.items()}
        quoted = "".join(f"<{name}>\n{text}\n</{name}>\n\n" for name, text in shown.items())
        if self.classes:
            verdict = f'"Label:" and then one of: {", ".join(self.classes)}'
        else:
            verdict = f'"Score:" and then a whole number from {self.scale[0]} to {self.scale[1]}'
        form = "Give your reasons in two sentences. End with" if self.explain else "Answer with nothing but"
        return f"{quoted}{self.instructions}\n\n{form} {verdict}."

    def verdict(self, answer: str, whole: bool = True) -> float | str | None:
        """The last that is announced, or else one that stands alone and opens the answer. Nothing is guessed."""
        answer = THOUGHTS.sub("", answer).strip()
        names = {name.casefold(): name for name in self.classes}
        value = f"({'|'.join(map(re.escape, sorted(names, key=len, reverse=True)))})(?!\\w)" if names else NUMBER
        announced = rf"(?:score|grade|rating|label|class|topic){MARKS}(?::|=|\bis\b|\bof\b){MARKS}{value}"
        ending = r"(?::|$)" if whole else r"(?=\n)"
        answer = answer.casefold()
        alone = list(re.finditer(rf"(?m)^{MARKS}{value}[ *_`\"'\]).]*{ending}", answer))
        if stated := list(re.finditer(announced, answer)):
            found = stated[-1]
        elif len(alone) == 1 and alone[0].start() == 0:
            found = alone[0]
        else:
            return None
        if names:
            return names[found[1]]
        (low, high), score = self.scale, float(found[1])
        return score if low <= score <= high and int(found[2] or high) == high else None
