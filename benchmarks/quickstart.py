"""Run the quickstart from nothing on several seeds, and report its time and its gain over the control.

python benchmarks/quickstart.py [--seeds 0 1 2]
"""

import argparse
import json
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

HERDER = Path(sysconfig.get_path("scripts"), "herder")


def run(workspace: str, *settings: str) -> dict:
    command = [HERDER, "run", "quickstart", "--json", "--workspace", workspace, *(f"--set={s}" for s in settings)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["post_training"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    print("| Seed | Seconds | Validation, rounds 0 to 6 | Test | Control | Control, with all rounds' steps |")
    for seed in parser.parse_args().seeds:
        with tempfile.TemporaryDirectory() as workspace:
            started = time.perf_counter()
            result = run(workspace, f"seed={seed}")
            seconds = time.perf_counter() - started
            stages = (
                path for stage in ("sft", "dpo") for path in Path(workspace).glob(f"artifacts/{stage}/*/manifest.json")
            )
            steps = (
                sum(json.loads(path.read_bytes())["metrics"]["steps"] for path in stages) - result["control"]["steps"]
            )
            longer = run(workspace, f"seed={seed}", f"posttrain={{rounds: 0, control: false, sft: {{steps: {steps}}}}}")
        rounds = " ".join(f"{100 * row['after_dpo']['pass_rate']:.0f}" for row in result["rounds"])
        control = f"{result['control']['pass_rate']:.1%} ({result['control']['steps']} steps)"
        cells = [seed, round(seconds), rounds, f"{result['test']['pass_rate']:.1%}", control]
        print(
            f"| {cells[0]}", *cells[1:], f"{longer['test']['pass_rate']:.1%} ({steps:,} steps) |", sep=" | ", flush=True
        )


if __name__ == "__main__":
    main()
