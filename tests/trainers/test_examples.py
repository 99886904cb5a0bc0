"""Each trainer's example learns, and those that can be run again resume."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sources.storage.servers import free_ports
from tests.trainers.launching import ROOT, launch

pytestmark = pytest.mark.peers


def figures(ranks, name, *arguments, **variables):
    result = launch(ranks, ROOT / "examples" / "training" / f"with_{name}.py", *arguments, **variables)
    assert result.returncode == 0, result.stderr[-4000:]
    line = re.search("(Accuracy|Perplexity): .*", result.stdout)[0]
    return [float(number) for number in re.findall(r"\d+\.?\d*", line)]


@pytest.mark.long
def test_lightning(tmp_path):
    assert figures(2, "lightning", tmp_path, 2)[0] > 0.9


@pytest.mark.long
def test_accelerate(tmp_path):
    accuracy, rows = figures(2, "accelerate", tmp_path / "run", ACCELERATE_USE_CPU="1")
    assert accuracy > 0.9
    assert [accuracy, rows] == figures(1, "accelerate", tmp_path / "run")


def test_keras(tmp_path):
    assert figures(1, "keras", tmp_path / "run", KERAS_BACKEND="jax")[0] > 0.9


def test_jax_learns_the_same_weights_on_two_processes_as_on_one():
    one, two = (f"127.0.0.1:{port}" for port in free_ports(2))
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda own: figures(1, "jax", *own), [(one, 1, 0), (two, 2, 0), (two, 2, 1)]))
    assert results[0][0] > 0.9
    assert results[1] == results[2] == pytest.approx(results[0], abs=0.002)


@pytest.mark.long
def test_a_language_model_is_fine_tuned(tmp_path):
    from huggingface_hub import snapshot_download

    try:
        snapshot_download("distilbert/distilgpt2", allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except OSError as error:
        pytest.skip(f"The model cannot be downloaded: {error}")
    text = tmp_path / "lines.txt"
    text.write_text("".join(f"Rank {i % 7} reads {'row and ' * (i % 4)}row {i}.\n" for i in range(30)))
    before, after = figures(1, "transformers", text, tmp_path / "run")
    assert after < before / 2
    assert figures(1, "transformers", text, tmp_path / "run") == [before, after]
