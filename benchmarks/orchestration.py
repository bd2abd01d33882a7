"""What Prefect adds to the quickstart, and how long a run takes when all is cached.

python benchmarks/orchestration.py [--repeats N] [--keep WORKSPACE]
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from commands import HERDER, measured

# The same job, with the same record and results, on a plain workspace.
DIRECT = """
import sys
from herder.cli.main import main
from herder.core.workspace import Workspace
from herder.flows import run

def run_job(job):
    with Workspace(job.root, job.recipe.engine, job.out) as workspace:
        return job.deliver(job.perform(workspace, job.offer))

if __name__ == "__main__":
    run.run_job = run_job
    sys.exit(main())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a new folder for the last run's workspace")
    options = parser.parse_args()
    direct, orchestrated = [], []
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "direct.py")).write_text(DIRECT)
        # As on a new machine: the first run with Prefect also makes its database from nothing.
        os.environ["XDG_CACHE_HOME"] = folder
        run = ["run", "quickstart", "--workspace"]
        # Numba compiles on first use, which neither side should pay for.
        measured(sys.executable, script, *run, Path(folder, "warm"), "--set=pretrain=null", "--set=posttrain=null")
        for number in range(1, options.repeats + 1):
            workspace = (number == options.repeats and options.keep) or Path(folder, f"prefect-{number}")
            direct.append(measured(sys.executable, script, *run, Path(folder, f"direct-{number}")).seconds)
            orchestrated.append(measured(HERDER, *run, workspace).seconds)
        cached = median(measured(HERDER, *run, workspace).seconds for _ in range(3))
    print(f"without Prefect  {median(direct):6.1f} s")
    print(f"herder run       {median(orchestrated):6.1f} s")
    print(f"Prefect adds     {median(orchestrated) - median(direct):6.1f} s")
    print(f"all cached       {cached:6.1f} s")


if __name__ == "__main__":
    main()
