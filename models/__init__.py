"""Training, sampling and evaluation, on torch, transformers and TRL.

The `stages` modules import none of those until there is work to do, so planning and cached runs stay quick.
"""

import os

# These are read when the libraries are imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
# Threads that spin while they wait make training several times slower once another program wants a core.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
# On a GPU transformers would fetch code from the hub and run it, which no key covers and which fails offline.
os.environ.setdefault("USE_HUB_KERNELS", "NO")
