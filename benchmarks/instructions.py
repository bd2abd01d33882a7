"""The instruction verifier against lm-evaluation-harness's, on each of IFEval's instructions and many real responses.

    python benchmarks/instructions.py DATA

Run it where herder, lm-eval[ifeval] and NLTK's punkt_tab are installed.
"""

import json
import random
import sys
from collections import Counter
from pathlib import Path

from langdetect import DetectorFactory
from lm_eval.tasks.ifeval.utils import InputExample, test_instruction_following_loose, test_instruction_following_strict
from verifiers import rows_of

from herder.models.verify.instructions import followed

RESPONSES = 12


def dressed(text: str, row: dict, chance: random.Random) -> str:
    """Real responses to other prompts would follow few instructions, so some get what instructions ask for."""
    given = {name: value for arguments in row["kwargs"] for name, value in arguments.items()}
    words = " ".join([*given.get("keywords", []), *given.get("forbidden_words", []), given.get("keyword", "")])
    count = chance.choice([value for value in given.values() if isinstance(value, int) and value < 30] or [2])
    pieces = [text[n * len(text) // count : (n + 1) * len(text) // count].replace("\n", " ") for n in range(count)]
    splitter = given.get("section_spliter", "Section")
    forms = [
        *(text, text.lower(), text.upper(), text.replace(",", ""), f'"{text}"', f"Sure:\n{text}\nAnything else?"),
        f"<<Title>>\n{text} {words}\n{given.get('postscript_marker', '')} Bye. {given.get('end_phrase', '')}",
        f"{given.get('prompt_to_repeat', 'My answer is yes.')} {text}",
        f"```json\n{json.dumps({'text': text})}\n```",
        *(divider.join(pieces) for divider in ("\n***\n", "\n******\n")),
        "\n\n".join(f"{given.get('first_word', 'so').title()}, {piece}" for piece in pieces),
        "\n".join(f"* {splitter} {n} *{piece}* [name]" for n, piece in enumerate(pieces)),
    ]
    return chance.choice(forms)


def main(data: Path) -> None:
    DetectorFactory.seed, chance = 0, random.Random(0)
    english = [row["completion"] for row in rows_of(data / "benchmarks/xstest-graded-completions.csv.gz")]
    foreign = rows_of(data / "text/languages.jsonl.gz")
    checked, passed, differing = Counter(), Counter(), Counter()
    for row in rows_of(data / "benchmarks/ifeval.jsonl.gz"):
        example = InputExample(**row)
        languages = {arguments.get("language") for arguments in row["kwargs"]}
        native = [own["text"] for own in foreign if own["language"] in languages]
        for text in chance.sample(english + native * 9, RESPONSES):
            response = dressed(text, row, chance)
            for loosely, test in enumerate((test_instruction_following_strict, test_instruction_following_loose)):
                verdicts = followed(row, response, loosely), test(example, response).follow_instruction_list
                for name, arguments, ours, theirs in zip(
                    example.instruction_id_list, row["kwargs"], *verdicts, strict=True
                ):
                    # Asked to count # or !, the peer counts a random letter.
                    if arguments.get("letter", "a").isalpha():
                        checked[name] += 1
                        passed[name] += theirs
                        differing[name] += ours != theirs
    for name in sorted(checked):
        print(f"{name:48} {checked[name]:5} checks {passed[name]:5} pass {differing[name]:4} differ")
    print(f"{1 - differing.total() / checked.total():.2%} of {checked.total():,} verdicts agree")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
