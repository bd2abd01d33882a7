"""The commands and their options. This imports nothing of herder, so that `--help` is quick."""

import argparse
from typing import Any, NoReturn

WORKSPACE = "herder-workspace"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


OPTIONS: dict[str, dict[str, Any]] = {
    "recipe": {"metavar": "RECIPE", "help": "a recipe file, or the name of a preset"},
    "inputs": {"nargs": "+", "metavar": "INPUT", "help": "files, folders, globs or URLs"},
    "corpus": {"metavar": "CORPUS", "help": "the output of `herder corpus --tokenizer`"},
    "model": {"metavar": "MODEL", "help": "a model's folder, or its name on the Hugging Face hub"},
    "--out": {"metavar": "DIR", "required": True, "help": "a new or empty folder, or an earlier output"},
    "--model": {"metavar": "M", "required": True, "help": "a model's folder, or its name on the Hugging Face hub"},
    "--data": {
        "metavar": "FILE",
        "nargs": "+",
        "required": True,
        "help": "the rows: dialogs for sft and curate, labelled documents for a classifier, else preferences",
    },
    "--dialogs": {"metavar": "FILE", "nargs": "+", "help": "seed dialogs"},
    "--prompts": {"metavar": "FILE", "nargs": "+", "help": "prompts to answer"},
    "--task": {"metavar": "FILE", "nargs": "+", "required": True, "help": "benchmarks' files, or your own"},
    "--versus": {"metavar": "M", "help": "a second model, to compare example by example"},
    "--judge": {"metavar": "M", "help": "a chat model that marks or compares answers"},
    "--shots": {"metavar": "N", "help": "solved examples before each question"},
    "--eval": {"metavar": "FILE", "nargs": "+", "default": (), "help": "held-out rows to measure on"},
    "--reward": {"metavar": "DIR", "help": "a reward model"},
    "--rule": {"metavar": "NAME", "help": "math, instructions, code, tools, refusal, auto, or FILE.py:NAME"},
    "--k": {"type": positive, "help": "responses to each prompt (default: 10 for sample, 1 for eval)"},
    "--mix": {"metavar": "DIR", "help": "the output of `herder mix`"},
    "--languages": {"metavar": "en,de", "help": "keep only these languages, and code"},
    "--tokenizer": {"metavar": "NAME", "help": "a tokenizer's name, folder or file, or `train`"},
    "--against": {"metavar": "CORPUS", "nargs": "+", "help": "also drop what these earlier corpora already have"},
    "page": {"metavar": "URL_OR_ID", "help": "a page's URL, or a document's id"},
    "--in": {"metavar": "DIR", "dest": "folder", "required": True, "help": "a corpus, or a workspace"},
    "models": {"nargs": "+", "metavar": "MODEL", "help": "models' folders, or their names on the Hugging Face hub"},
    "--weights": {"metavar": "W", "nargs": "+", "type": float, "help": "a weight for each model (default: equal)"},
    "--greedy": {"action": "store_true", "help": "add each model only if it improves the score on --eval"},
    "--dry-run": {"action": "store_true", "help": "show an example with its trained tokens marked, and train nothing"},
    "--benchmarks": {"metavar": "FILE", "nargs": "+", "help": "drop documents that hold these test sets' examples"},
    "--budget": {
        "metavar": "N",
        "help": "for scaling, the FLOPs to size a run for, such as 1e21; for mix, tokens, such as 2B",
    },
    "--url": {"metavar": "URL", "help": "ask this OpenAI-compatible server, such as http://localhost:8000/v1"},
    "--concurrency": {"metavar": "N", "type": positive, "help": "requests in flight (default: 8)"},
    "--rubric": {"metavar": "NAME", "help": "a text file, or the name of a rubric that ships with herder"},
    "--classes": {"metavar": "a,b", "help": "ask for one of these classes, and not for a score"},
    "--documents": {"metavar": "N", "help": "the size of the sample (default: 1000)"},
    "--reference": {"metavar": "INPUT", "nargs": "+", "help": "documents of the kind to find"},
    "--crawl": {"metavar": "INPUT", "nargs": "+", "help": "ordinary documents, to tell those from"},
    "--column": {"metavar": "NAME", "help": "the column to learn (default: score, or else label)"},
    "--kind": {"choices": ["fasttext", "transformer"], "help": "fastText (the default), or DistilRoBERTa"},
    "--base": {"metavar": "M", "help": "the model to start from: an encoder for a classifier, or an adapter's base"},
    "--folds": {"metavar": "K", "type": positive, "help": "measure by cross-validation, and train on all examples"},
    "--as": {
        "dest": "role",
        "choices": ["quality", "code", "math", "topic"],
        "default": "quality",
        "help": "what the classifier decides (default: quality)",
    },
    "--label": {"metavar": "NAME", "help": "the label whose probability is the score"},
    "--threshold": {"metavar": "SCORE", "type": float, "help": "the lowest score that passes"},
    "--top": {"metavar": "SHARE", "type": float, "help": "the share of each language that passes, such as 0.1"},
    "text": {"metavar": "TEXT", "help": "the text to go on from"},
    "runs": {"metavar": "RUNS", "help": "a table of runs, or the output of `herder scaling sweep`"},
    "--method": {"choices": ["auto", "isoflop", "parametric"], "help": "the kind of fit (default: auto)"},
    "--drop-highest": {"metavar": "N", "help": "leave out the N runs of highest loss"},
    "--candidate": {
        "metavar": "INPUT",
        "nargs": "+",
        "action": "append",
        "required": True,
        "help": "the files of one data set to value; repeat the option to compare several",
    },
    "where": {"metavar": "DIR", "nargs": "?", "help": "the workspace, or the --out of `herder posttrain`"},
    "--labels": {"metavar": "FILE", "nargs": "+", "help": "take up filled-in files, and serve no page"},
    "--port": {
        "metavar": "N",
        "type": int,
        "default": 0,
        "help": "the port to listen on (default: a free one; for the dashboard, 4200 if it is free)",
    },
    "recipes": {"nargs": "*", "metavar": "RECIPE", "help": "recipe files, or the names of presets"},
    "--host": {"default": "127.0.0.1", "help": "the address to listen on; any but loopback needs a password"},
    "job": {"metavar": "DIR", "nargs": "?", "help": "a workspace, or a command's output"},
    "--run": {"metavar": "NAME_OR_ID", "help": "a recipe's name or a run's id (default: the latest run)"},
    "--page": {"metavar": "FILE", "default": "report.html", "help": "the page to write (default: report.html)"},
    "--yes": {"action": "store_true", "help": "delete without asking"},
    "--fp8": {"action": "store_true", "help": "quantize the feed-forward layers, and compare reward scores"},
    "--prompt": {"metavar": "TEXT", "help": "answer this and exit"},
    "--recipe": {"metavar": "RECIPE", "help": "take settings from this file or preset"},
    "--set": {"metavar": "KEY=VALUE", "action": "append", "default": [], "help": "change one setting"},
    "--workspace": {
        "metavar": "DIR",
        "help": f"where artifacts are kept (default: {WORKSPACE}, or inside --out for one stage)",
    },
    "--workers": {"metavar": "N", "type": positive, "help": "processes for corpus jobs (default: one per core)"},
    "--device": {"choices": ["auto", "cpu", "mps", "cuda"], "help": "where models run (default: auto)"},
    "--limit": {"metavar": "N", "type": positive, "help": "a trial on the first N records"},
    "--json": {"action": "store_true", "help": "print the result as one JSON object"},
    "folder": {"metavar": "DIR", "nargs": "?", "default": ".", "help": "where to write recipe.yaml (default: here)"},
    "--from": {"metavar": "PRESET", "dest": "preset", "default": "quickstart", "help": "the preset to start from"},
}
RUN = "recipe --set --workspace --workers --device --limit --json"
SERVE = "--set --workspace --workers --device --json"
STAGE = "--recipe --set --workspace --json"
CORPUS, MODEL = f"--out {STAGE} --workers --limit", f"{STAGE} --device --limit"
# Each command's module, purpose and options. An option ending in ? is optional there, and one in ! is required.
COMMANDS = {
    "init": ("recipes", "write a commented recipe", "folder --from --json"),
    "plan": ("recipes", "check a recipe, and show what would run and why", RUN),
    "run": ("recipes", "run a recipe as a Prefect flow", f"{RUN} --out?"),
    "serve": ("serve", "show the dashboard, and run recipes on their schedules", f"recipes --host --port {SERVE}"),
    "report": (
        "report",
        "write one page about a finished or a running job",
        "job --workspace --run --page --out? --json",
    ),
    "gc": ("gc", "free the disk that superseded artifacts take", "--workspace --yes --json"),
    "status": ("recipes", "list a workspace's runs and artifacts", "--workspace --json"),
    "extract": ("corpora", "pages to text, with no filter and no dedup", f"inputs {CORPUS}"),
    "dedup": ("corpora", "URL, document and line dedup only", f"inputs --against {CORPUS}"),
    "corpus": ("mixes", "all of curation", f"inputs --languages --tokenizer --benchmarks --against {CORPUS} --device"),
    "why": ("why", "what happened to a page, and by which rule", "page --in --json"),
    "classifier": ("classifiers", "label documents, train a classifier, or score with one", ""),
    "tokenizer": ("mixes", "train a Llama 3 style tokenizer, or measure one", f"inputs --tokenizer {CORPUS}"),
    "mix": ("mixes", "mix a corpus's tokens, for each phase of training", f"corpus --budget --out {STAGE}"),
    "pretrain": ("pretrain", "pretrain a Llama 3 model on a corpus", f"corpus --mix --out {STAGE} --device"),
    "sft": ("training", "fine-tune on dialogs", f"--model --data --eval --out? --dry-run {MODEL}"),
    "reward": ("training", "train a reward model on preferences", f"--model --data --eval --out? --dry-run {MODEL}"),
    "score": ("training", "score preferences with a reward model", f"--model --data --out? {MODEL}"),
    "sample": (
        "training",
        "sample K responses, and pick the best",
        f"--model --prompts! --k --reward --rule --out {MODEL}",
    ),
    "dpo": ("training", "align on preferences, by DPO with NLL", f"--model --data --eval --out? --dry-run {MODEL}"),
    "average": ("training", "average models' weights", f"models --weights --greedy --eval --out {MODEL}"),
    "curate": ("rounds", "clean dialogs for SFT", f"--data --reward --judge --url --benchmarks --out {MODEL}"),
    "posttrain": (
        "rounds",
        "all rounds of post-training",
        f"--model? --data? --dialogs --prompts --rule --judge --url --reward --out {MODEL}",
    ),
    "annotate": ("annotate", "label the pairs that a round waits for", "where --labels --port --workspace --json"),
    "export": ("export", "merge LoRA, and write a model card", f"model --base --fp8 --reward --prompts --out {MODEL}"),
    "eval": (
        "evaluation",
        "score a model on benchmarks, or on your own prompts",
        f"model --task --shots --k --versus --rule --reward --judge --url --rubric --out? {MODEL}",
    ),
    "explain": ("explain", "show each step of a Llama 3 model's forward pass", "model text --json"),
    "scaling": ("scaling", "decide what to train, by small experiments", ""),
    "chat": ("chat", "talk to a model", "model --prompt --recipe --set --device --json"),
}
# The purpose and options of each of a command's actions.
ACTIONS = {
    "classifier": {
        "label": (
            "have a chat model grade a sample of documents",
            f"inputs --model? --url --concurrency --rubric --classes --documents --languages {CORPUS} --device",
        ),
        "train": (
            "train fastText or DistilRoBERTa, and measure it",
            f"--data? --column --reference --crawl --languages --kind --base --folds {CORPUS} --device",
        ),
        "score": (
            "score documents with a fastText file or a Hugging Face classifier, and keep the best",
            f"inputs --model? --as --label --threshold --top --languages {CORPUS} --device",
        ),
    },
    "scaling": {
        "sweep": (
            "train small models along IsoFLOP lines, and fit them",
            f"corpus --budget --task? --out {STAGE} --device",
        ),
        "fit": ("fit a scaling law to a table of runs", f"runs --budget --method --drop-highest --out? {STAGE}"),
        "mix": ("rank candidate mixes by small runs", f"corpus --out {STAGE} --device"),
        "probe": (
            "value a data set by annealing on it",
            f"corpus --candidate --model? --task? --out {STAGE} --workers --device",
        ),
    },
}


def add_command(commands: Any, name: str, purpose: str, options: str) -> Parser:
    command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
    for option in options.split():
        required: dict[str, Any] = {"required": option.endswith("!")} if option[-1] in "?!" else {}
        command.add_argument(option.rstrip("?!"), **OPTIONS[option.rstrip("?!")] | required)
    return command


def build_parser() -> Parser:
    parser = Parser(
        prog="herder",
        description="From a raw web crawl to an aligned chat model, by the Llama 3 recipe.",
        epilog="Start with `herder run quickstart`.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, (module, purpose, options) in COMMANDS.items():
        command = add_command(commands, name, purpose, options)
        command.set_defaults(module=module)
        if name in ACTIONS:
            actions = command.add_subparsers(dest="action", metavar="ACTION", required=True)
            for action, own in ACTIONS[name].items():
                add_command(actions, action, *own)
    return parser
