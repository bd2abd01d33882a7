"""The model side's cases for `everything.py`.

Models have 35K parameters, and post-training takes 10 steps whatever the size of its file. So the figures show what
herder does around the matrix products, which have benchmarks of their own.
"""

import csv
from pathlib import Path

import made_dialogs as made
import made_inputs
from bench import Bench, Case, Run
from commands import HERDER, measured

TRAINING = "{steps: 10, batch_size: 8}"
SHORT = "{max_new_tokens: 16}"
ROUND = f"""
posttrain:
  rounds: 1
  reward: {TRAINING}
  sft: {TRAINING}
  dpo: {TRAINING}
  sampling: {{k: 4, prompts_per_round: 50, max_new_tokens: 16}}
  evaluation: {{prompts: 20, max_new_tokens: 16}}
"""
FINETUNE = """
import sys
from herder.core.imports import import_dialogs
from herder.core.inputs import find_model
from herder.core.recipe.training import Training
from herder.core.workspace import Workspace
from herder.models.posttrain.stages import finetune

with Workspace("work") as workspace:
    dialogs = import_dialogs(workspace, [sys.argv[2]])
    finetune(workspace, Training(steps=10, batch_size=8), find_model(sys.argv[1]), [dialogs])
"""
ROUNDS = """
import sys
from herder.core.recipe.load import load_recipe
from herder.core.workspace import Workspace
from herder.flows.recipe import follow_recipe

with Workspace("work") as workspace:
    follow_recipe(workspace, load_recipe(sys.argv[1]))
"""
CHAT = """
import io, sys
from herder.cli.main import main

sys.stdin = io.StringIO("And what came after that?\\n" * int(sys.argv[2]))
sys.exit(main(["chat", sys.argv[1], "--set", "posttrain.evaluation.max_new_tokens=16"]))
"""
SMALL_RUNS = "--set=scaling={length: 64, batch_tokens: 512, validation_tokens: 4096}"


def stage(command: str, *arguments: object) -> list[object]:
    return [HERDER, *command.split(), *arguments, "--out", "out"]


def rows(bench: Bench) -> int:
    return bench.pick(100, 2000, 20_000)


def fewer_rows(bench: Bench) -> int:
    """For commands that run a model on every row."""
    return bench.pick(100, 500, 5000)


def documents(bench: Bench) -> int:
    return bench.pick(200, 2000, 20_000)


def pretrain(bench: Bench) -> Run:
    tokens = bench.pick(20_000, 100_000, 1_000_000)
    initial = f"--set=pretrain.initial={{tokens: {tokens}, ramp: [{{batch_tokens: 4096, length: 128}}]}}"
    command = stage("pretrain", made.corpus(bench, documents(bench)), made.SHAPE, *made.ONE_STAGE, initial)
    return Run(f"{tokens:,} tokens of {documents(bench):,} texts", command)


def explain(bench: Bench) -> Run:
    words = bench.pick(5, 50, 500)
    return Run(f"{words} words", [HERDER, "explain", made.base_model(bench), " ".join(["the"] * words)])


def training(name: str, *options: str) -> Case:
    def case(bench: Bench) -> Run:
        kind, make = ("dialogs", made.dialogs) if name == "sft" else ("pairs", made.pairs)
        model = made.chat_model(bench) if name == "dpo" else made.base_model(bench)
        inputs = ["--model", model, "--data", make(bench, rows(bench))]
        return Run(f"{rows(bench):,} {kind}", stage(name, *inputs, f"--set=posttrain.{name}={TRAINING}", *options))

    return case


def again(case: Case) -> Case:
    def repeated(bench: Bench) -> Run | None:
        if run := case(bench):
            measured(*run.command, cwd=bench.folder)
        return run

    return repeated


def finetune(bench: Bench) -> Run:
    command = bench.script(FINETUNE, made.base_model(bench), made.dialogs(bench, rows(bench)))
    return Run(f"{rows(bench):,} dialogs", command)


def score(bench: Bench) -> Run:
    inputs = ["--model", made.reward_model(bench), "--data", made.pairs(bench, fewer_rows(bench))]
    return Run(f"{fewer_rows(bench):,} pairs", stage("score", *inputs))


def sample(bench: Bench) -> Run:
    inputs = ["--model", made.chat_model(bench), "--prompts", made.dialogs(bench, fewer_rows(bench)), "--k", 2]
    return Run(f"{fewer_rows(bench):,} prompts", stage("sample", *inputs, f"--set=posttrain.sampling={SHORT}"))


def on_weights(name: str, models: int, *options: str) -> Case:
    def case(bench: Bench) -> Run:
        layers = bench.pick(3, 5, 50)
        folders = [made.wide_model(bench, layers, seed) for seed in range(models)]
        size = (folders[0] / "model.safetensors").stat().st_size
        return Run(f"{models} × " * (models > 1) + f"{size / 1e6:,.0f} MB", stage(name, *folders, *options))

    return case


def curate(bench: Bench) -> Run:
    command = stage("curate", "--data", made.dialogs(bench, rows(bench)), "--set=posttrain.curation.embeddings=null")
    return Run(f"{rows(bench):,} dialogs", command)


def round_recipe(bench: Bench) -> Path:
    own = f"  model: {made.base_model(bench)}\n  preferences: {{files: {made.pairs(bench, rows(bench))}}}\n"
    return bench.once(f"round-{rows(bench)}.yaml", lambda path: path.write_text(ROUND + own))


def posttrain(bench: Bench) -> Run:
    return Run(f"{rows(bench):,} pairs", stage("posttrain", "--recipe", round_recipe(bench)))


def rounds(bench: Bench) -> Run:
    return Run(f"{rows(bench):,} pairs", bench.script(ROUNDS, round_recipe(bench)))


def annotate(bench: Bench) -> Run:
    from herder.core.dialogs import read_preference
    from herder.core.jsonl import read_jsonl
    from herder.core.labels.desk import Batch, Desk
    from herder.core.labels.pairs import blind_pair

    given = map(read_preference, read_jsonl(made.pairs(bench, fewer_rows(bench))))
    pairs = [blind_pair(row, row["chosen"][-1]["content"], row["rejected"][-1]["content"]) for row in given]
    (bench.folder / "work/artifacts").mkdir(parents=True)
    with (
        Desk(bench.folder / "work").post(Batch("round 1", pairs), "out").open(encoding="utf-8-sig", newline="") as file
    ):
        filled = [row | {"choice": "a"} for row in csv.DictReader(file)]
    with (bench.folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([filled[0], *(row.values() for row in filled)])
    return Run(f"{len(pairs):,} labels", [HERDER, "annotate", "work", "--labels", "labels.csv"])


def eval_choices(bench: Bench) -> Run:
    command = stage("eval", made.base_model(bench), "--task", made.questions(bench, fewer_rows(bench)), "--shots", 5)
    return Run(f"{fewer_rows(bench):,} questions", command)


def eval_maths(bench: Bench) -> Run:
    task = made.sums(bench, fewer_rows(bench))
    command = stage("eval", made.chat_model(bench), "--task", task, f"--set=eval={SHORT}")
    return Run(f"{fewer_rows(bench):,} questions", command)


def chat(bench: Bench) -> Run:
    turns = bench.pick(1, 4, 40)
    return Run(f"{turns} turn{'s' * (turns > 1)}", bench.script(CHAT, made.chat_model(bench), turns))


def fit(bench: Bench) -> Run:
    count = bench.pick(30, 250, 2500)
    return Run(f"{count:,} runs", [HERDER, "scaling", "fit", made.runs(bench, count)])


def experiment(bench: Bench, action: str, *options: object) -> Run:
    """The runs are the same for any size of corpus."""
    corpus = made.corpus(bench, documents(bench))
    command = stage(f"scaling {action}", corpus, SMALL_RUNS, "--set=mix.validation=0.1", *options)
    return Run(f"{documents(bench):,} texts", command)


def sweep(bench: Bench) -> Run:
    budgets = "--set=scaling.sweep={budgets: [4e9, 8e9], sizes: 4, extra_sizes: 0, check: null}"
    return experiment(bench, "sweep", budgets, "--set=scaling.fit={method: parametric, resamples: 0}")


def mix(bench: Bench) -> Run:
    search = "{tokens: 20K, size: 3K, seeds: 2, candidates: {first: {source=00000000.jsonl: 1, '*': 3}}}"
    return experiment(bench, "mix", f"--set=scaling.mix={search}")


def probe(bench: Bench) -> Run:
    candidate = made_inputs.documents(bench, 100)
    return experiment(bench, "probe", "--candidate", candidate, "--set=scaling.probe={tokens: 20K, size: 3K, seeds: 2}")


TITLE = "Models"
CASES: dict[str, Case] = {
    "`pretrain`": pretrain,
    "`explain`": explain,
    "`sft`": training("sft"),
    "`sft`, cached": again(training("sft")),
    "`sft --dry-run`": training("sft", "--dry-run"),
    "`finetune()`": finetune,
    "`reward`": training("reward"),
    "`dpo`": training("dpo"),
    "`score`": score,
    "`sample`": sample,
    "`average`": on_weights("average", 2),
    "`export --fp8`": on_weights("export", 1, "--fp8"),
    "`curate`, by the rules": curate,
    "`posttrain`, one round": posttrain,
    "`follow_recipe()`, one round": rounds,
    "`annotate --labels`": annotate,
    "`eval`, 5-shot choices": eval_choices,
    "`eval`, maths": eval_maths,
    "`chat`": chat,
    "`scaling fit`": fit,
    "`scaling sweep`": sweep,
    "`scaling mix`": mix,
    "`scaling probe`": probe,
}
