"""Starts a script on several ranks of this machine."""

import os
import subprocess
import sys
from pathlib import Path

from tests.sources.storage.servers import free_ports

ROOT = Path(__file__).parents[2]
LOCAL_ONLY = {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}


def launch(ranks, *arguments, **variables):
    options = f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={free_ports(1)[0]}"
    command = [sys.executable, *["-m", "torch.distributed.run", *options] * (ranks > 1), *map(str, arguments)]
    environment = {**os.environ, **LOCAL_ONLY, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
