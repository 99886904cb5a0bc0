"""Each way to install gives a working command, in a bare environment outside the checkout."""

import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.lower_bounds import constraints

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
NEEDING_EXTRAS = {
    "images": f"sources.images({str(ROOT / 'fixtures/shapes/images')!r})",
    "parquet": "sources.parquet('rows.parquet', label=0)",
    "remote": "sources.shards('http://127.0.0.1:1/rows', retries=0)",
    "cuda13": "DataReader(sources.arrays(features=[1]), 1, device='cuda')",
}


def run(*command, cwd):
    result = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def requirement(kind, folder):
    """Built from a copy, so that the checkout stays clean and its uncommitted changes count."""
    project = folder / "project"
    shutil.copytree(ROOT / "reader", project / "reader", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, project)
    if kind != "git":
        run(sys.executable, "-m", "build", f"--{kind}", cwd=project)
        return next((project / "dist").iterdir())
    for command in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test@example.invalid commit --no-gpg-sign -m Copy",
    ):
        run("git", *command.split(), cwd=project)
    return f"git+{project.as_uri()}"


@pytest.mark.parametrize(
    ("kind", "oldest"),
    [
        pytest.param("wheel", False, marks=pytest.mark.long),
        ("sdist", True),
        pytest.param("git", False, marks=pytest.mark.long),
    ],
)
def test_it_installs_and_sweeps(tmp_path, kind, oldest):
    venv.create(tmp_path / "bare", symlinks=True)
    python, command = tmp_path / "bare/bin/python", tmp_path / "bare/bin/minibatch-reader"
    (tmp_path / "bounds.txt").write_text(constraints() if oldest else "")
    install = "install", "--no-compile", "--constraint", "bounds.txt", requirement(kind, tmp_path)
    run(sys.executable, "-m", "pip", "--python", python, *install, cwd=tmp_path)
    kernels = tmp_path.glob("bare/lib/*/site-packages/reader/backends/cuda/*.cu")
    assert sorted(file.name for file in kernels) == ["convert.cu", "draws.cu"]
    report = run(command, "sweep", "--minibatch-size", "128", "--start-epoch", "1", cwd=tmp_path)
    assert report.splitlines()[-1].endswith("combinations passed")

    attempts = "".join(f"try: {call}\nexcept ReaderError as error: print(error)\n" for call in NEEDING_EXTRAS.values())
    errors = run(python, "-c", f"from reader import *\n{attempts}", cwd=tmp_path).splitlines()
    for extra, error in zip(NEEDING_EXTRAS, errors, strict=True):
        assert f"pip install 'minibatch-reader[{extra}]'" in error
