"""The GPU benchmark as far as it goes with no card: our side on the simulator, and PyTorch's on the host."""

import itertools

import pytest

from reader import DataReader


@pytest.mark.filterwarnings("ignore:.*pin_memory", "ignore:This DataLoader will create")
def test_the_benchmark_runs(machine, monkeypatch):
    import torch

    from benchmarks import gpu

    class OnTheHost(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function in (torch.Tensor.cuda, torch.Tensor.pin_memory):
                return args[0]
            return function(*args, **{name: value for name, value in (kwargs or {}).items() if name != "device"})

    def once(contenders, **_):
        for call in contenders.values():
            call()
        return dict.fromkeys(contenders, 1.0)

    images = gpu.images
    monkeypatch.setattr(gpu, "images", lambda count, shape: images(300, shape))
    monkeypatch.setattr(gpu, "race", once)
    monkeypatch.setattr(gpu, "DataReader", lambda *args, output, **options: DataReader(*args, **options))
    monkeypatch.setattr(torch.cuda, "synchronize", machine.finish)
    with OnTheHost():
        rows = list(itertools.chain(gpu.small_minibatches(), gpu.large_minibatches(), gpu.streamed()))
    for row in rows:
        gpu.ratio_row(*row)
    assert (len(rows), machine.races) == (9, [])
    assert machine.calls["launchKernel"] >= 5
