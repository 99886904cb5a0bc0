import pytest

from tests.trainers.launching import launch

pytestmark = pytest.mark.peers


@pytest.mark.parametrize(
    "backend", [pytest.param(name, marks=pytest.mark.long) for name in ("tensorflow", "jax")] + ["torch"]
)
def test_keras_serves_the_readers_epochs(backend):
    result = launch(1, "-m", "tests.trainers.with_keras", KERAS_BACKEND=backend)
    assert result.returncode == 0, result.stderr[-4000:]
