"""This module runs each rank as a process of its own, for loaders that use collectives or read the environment.

Every rank runs the whole invariant on its own loader, and they exchange what they read. The supervising process never
calls the factory, so what a library remembers about the number of ranks cannot pass from one group to another.
"""

import importlib
import multiprocessing
import os
import random
import tempfile
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np

from reader.errors import ArgumentError
from reader.testing.check.judging import LocalJudge, Verdict
from reader.testing.check.outcome import Finding
from reader.testing.harness.case import Case
from reader.testing.harness.causes import Cause
from reader.testing.harness.factory import LoaderFactory, RankProcess
from reader.testing.harness.probe import PROBE_CASE

# Once one rank has failed, those that have not ended by then are taken to be waiting for it.
_GRACE_S = 0.5


class ProcessJudge:
    """This keeps a group of processes for each number of ranks. They end with the supervising process."""

    def __init__(self, factory: LoaderFactory, local: LocalJudge) -> None:
        try:
            importlib.import_module("torch.distributed")  # Once here, and not in each rank.
        except ImportError as error:
            raise ArgumentError("processes=True needs PyTorch, for its gloo back end.") from error
        self._factory, self._local = factory, local
        self._groups: dict[int, dict[Connection, Any]] = {}

    def probe(self) -> None:
        world_size = self._factory.adapt(PROBE_CASE).world_size
        found = self._ask(world_size, _probe, lambda answer: False)[0]
        self._close(world_size)
        if found is not None:
            self._factory.capabilities, self._factory.fixed = found

    def judge(self, name: str, case: Case, allow: frozenset[str]) -> Verdict:
        request = partial(_judge, name, case, allow)
        verdicts = self._ask(case.world_size, request, lambda v: bool(v.findings) or v.undecided is not None)
        if None in verdicts:
            crash = Finding(case, "A rank's process ended.", Cause.CRASH, Cause.CRASH.kind, breakdown=True)
            return Verdict([crash], [])
        findings = [finding for verdict in verdicts for finding in verdict.findings]
        undecided = next((verdict.undecided for verdict in verdicts if verdict.undecided is not None), None)
        return Verdict(findings, verdicts[0].notes, None if findings else undecided)

    def _ask(self, world_size: int, request: Callable[..., Any], is_failure: Callable[[Any], bool]) -> list[Any]:
        """Return the answers in the order of the ranks, with None for a rank that died."""
        group = self._groups.get(world_size) or self._groups.setdefault(world_size, self._start(world_size))
        answers: dict[Any, Any] = {}
        for pipe in group:
            pipe.send(request)
        while waiting := [pipe for pipe in group if pipe not in answers]:
            has_failed = any(answer is None or is_failure(answer) for answer in answers.values())
            if not (ready := wait(waiting, _GRACE_S if has_failed else None)):
                break
            answers |= {pipe: _receive(pipe) for pipe in ready}
        ordered = [answers[pipe] for pipe in group if pipe in answers]
        if len(ordered) < world_size or None in ordered:
            self._close(world_size)
        return ordered

    def _start(self, world_size: int) -> dict[Connection, Any]:
        context, group = multiprocessing.get_context("fork"), {}
        store = os.path.join(tempfile.mkdtemp(dir=self._factory.folder), "store")
        for rank in range(world_size):
            ours, theirs = context.Pipe()
            group[ours] = context.Process(target=self._serve, args=(theirs, rank, world_size, store))
            group[ours].start()
            theirs.close()
        return group

    def _close(self, world_size: int) -> None:
        for pipe, process in self._groups.pop(world_size, {}).items():
            process.kill()
            process.join()
            pipe.close()

    def _serve(self, pipe: Connection, rank: int, world_size: int, store: str) -> None:
        import torch

        os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)), MASTER_ADDR="127.0.0.1")
        os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(world_size)), GLOO_SOCKET_IFNAME="lo")
        # Launched processes share no generator, whereas forked ones would.
        for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            seed(1000 + rank)
        torch.distributed.init_process_group("gloo", f"file://{store}", world_size=world_size, rank=rank)
        own_group = torch.distributed.new_group()  # So that ours can never be matched with the loader's collectives.

        def gather(value: Any) -> list[Any]:
            values = [None] * world_size
            try:
                torch.distributed.all_gather_object(values, value, own_group)
            except RuntimeError:  # Another rank has died, and that is what gets reported.
                os._exit(1)
            return values

        self._factory.process = RankProcess(rank, world_size, gather)
        while True:
            request = pipe.recv()
            try:
                pipe.send(request(self._factory, self._local))
            except Exception as error:
                pipe.send(error)


def _receive(pipe: Any) -> Any:
    try:
        answer = pipe.recv()
    except (EOFError, ConnectionError):
        return None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _probe(factory: LoaderFactory, local: LocalJudge) -> tuple[set[str], dict[str, Any]]:
    local.probe()
    return factory.capabilities, factory.fixed


def _judge(name: str, case: Case, allow: frozenset[str], factory: LoaderFactory, local: LocalJudge) -> Verdict:
    return local.judge(name, case, allow)
