"""Copies PyTorch's tensors to a GPU on a side CUDA stream, so that the copy overlaps the step before."""

from collections import deque
from typing import Any

_MOST_IN_FLIGHT = 16
# A smaller copy takes the GPU less time than changing streams takes the host.
_LEAST_OVERLAPPED = 1 << 19


class TorchUpload:
    """Gives tensors that are safe on the CUDA stream which is current at the call."""

    def __init__(self, torch: Any, gpu: int) -> None:
        self._torch, self._device = torch, torch.device("cuda", gpu)
        self._copier = torch.cuda.Stream(self._device)
        self._in_flight: deque[Any] = deque()

    def __call__(self, tensor: Any) -> Any:
        torch = self._torch
        # A subclass, such as torchvision's boxes, would lose its type in a pinned copy.
        if type(tensor) is not torch.Tensor or not tensor.is_cpu or tensor.layout != torch.strided:
            return tensor.to(self._device)
        # Always a copy, since its owner may refill even a pinned tensor. PyTorch keeps this one until it is read.
        pinned = torch.empty_like(tensor, pin_memory=True).copy_(tensor)
        if pinned.nbytes < _LEAST_OVERLAPPED:
            return pinned.to(self._device, non_blocking=True)
        if len(self._in_flight) == _MOST_IN_FLIGHT:  # It bounds the pinned memory.
            self._in_flight.popleft().synchronize()
        consumer = torch.cuda.current_stream(self._device)
        with torch.cuda.stream(self._copier):
            uploaded = pinned.to(self._device, non_blocking=True)
        self._in_flight.append(self._copier.record_event())
        consumer.wait_event(self._in_flight[-1])
        uploaded.record_stream(consumer)
        return uploaded
