"""Run the preset `smollm2-135m`, and score each round's model and the control on IFEval's own prompts.

    python benchmarks/rounds.py ../shared/data/benchmarks/ifeval.jsonl.gz [--workspace DIR]

It prints the table of docs/smollm2.md. Whatever the workspace already has is not run again.
"""

import argparse
from pathlib import Path

from herder.core.inputs import find_model
from herder.core.recipe.evaluation import Eval
from herder.core.recipe.load import load_recipe
from herder.core.workspace import Workspace
from herder.flows.run import run_recipe
from herder.models.evaluate.stages import evaluate_task
from herder.models.evaluate.tasks import find_tasks

HEADS = [
    "Round",
    "Pairs",
    "Reward accuracy",
    "Random sample",
    "Reward-picked",
    "Before DPO",
    "After DPO",
    "Length",
    "KL",
    "IFEval",
]


def percent(share):
    return "" if share is None else f"{share:.0%}"


def show(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("ifeval")
    parser.add_argument("--workspace", type=Path, default="herder-workspace")
    parser.add_argument("--max-new-tokens", type=int, default=64)
    options = parser.parse_args()
    run = run_recipe(load_recipe("smollm2-135m"), options.workspace, "smollm2-135m")["post_training"]
    workspace, config = Workspace(options.workspace), Eval(max_new_tokens=options.max_new_tokens)
    [task] = find_tasks(workspace, config, [options.ifeval])

    def ifeval(entry):
        model = find_model(options.workspace / entry["folder"])
        return f"{evaluate_task(workspace, config, model, task).metrics['accuracy']:.1%}"

    show(*HEADS)
    show(*["---"] * len(HEADS))
    for row in run["rounds"]:
        before, after = row["before_dpo"], row["after_dpo"]
        shares = [row["reward_accuracy"], row["random_pass_rate"], row["picked_pass_rate"], before["pass_rate"]]
        shares.append(after["pass_rate"] if "dpo" in row["counts"] else None)
        kl = "" if row["kl"] is None else f"{row['kl']:.2f}"
        show(row["round"], row["pairs"] or "", *map(percent, shares), f"{after['length']:.0f}", kl, ifeval(row))
    print(f"\nOn the test prompts, round {run['best_round']} passes {run['test']['pass_rate']:.0%}.")
    print(f"The control passes {run['control']['pass_rate']:.0%}, and {ifeval(run['control'])} of IFEval.")


if __name__ == "__main__":
    main()
