"""The `minibatch-reader` command on simulated GPUs."""

import sys

from reader.cli import app
from tests.backends.cuda.simulator import machine

try:
    app()
finally:
    if machine.races:
        sys.exit(machine.races[0])
