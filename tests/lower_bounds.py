"""Prints pip constraints that hold each dependency to its lower bound."""

import re
import tomllib
from pathlib import Path


def constraints():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + [item for extra in project["optional-dependencies"].values() for item in extra]
    found = (re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", item) for item in wanted)
    return "".join(f"{match[1]}=={match[2]}\n" for match in found if match)


if __name__ == "__main__":
    print(constraints(), end="")
