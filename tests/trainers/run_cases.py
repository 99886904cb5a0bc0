"""Runs one trainer's cases on this rank, and writes what each saw: `run_cases.py TRAINER FOLDER [PATTERN]`."""

import importlib
import json
import logging
import os
import re
import sys
import warnings
from pathlib import Path

from tests.trainers.cases import CASES


def main(trainer, folder, pattern=""):
    run = importlib.import_module(f"tests.trainers.with_{trainer}").run
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for case in CASES:
        if case.trainer == trainer and re.search(pattern, str(case)):
            own = Path(folder, str(case))
            own.mkdir(parents=True, exist_ok=True)
            (own / f"rank-{os.environ.get('RANK', 0)}.json").write_text(json.dumps(run(case, own)))


if __name__ == "__main__":
    main(*sys.argv[1:])
