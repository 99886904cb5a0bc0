"""Albumentations keeps generators of its own, seeded from the system. This points them at the global ones."""

import gc
import random
import sys
from collections.abc import Iterable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_DEPTH, _LONGEST_SEARCHED = 8, 200


def transforms_in(roots: Iterable[object]) -> list[Any]:
    """Those that these objects hold, or that their methods name as globals. Long containers are not searched."""
    library = sys.modules.get("albumentations")
    if library is None:
        return []
    found, seen, level = [], set[int](), list(roots)
    for _ in range(_DEPTH):
        fresh = {id(obj): obj for obj in level if id(obj) not in seen}
        seen.update(fresh)
        level = []
        for obj in fresh.values():
            if isinstance(obj, library.BaseCompose | library.BasicTransform):
                found += [obj] * hasattr(obj, "set_random_state")  # Older versions use the global generators.
            else:
                level += _held_by(obj)
    return found


def _held_by(obj: object) -> list[Any]:
    if isinstance(obj, FunctionType):
        named = [obj.__globals__[name] for name in obj.__code__.co_names if name in obj.__globals__]
        return [*named, *(obj.__closure__ or ())]
    if isinstance(obj, type | ModuleType) or (
        isinstance(obj, list | tuple | dict | set) and len(obj) > _LONGEST_SEARCHED
    ):
        return []
    methods = [getattr(type(obj), name, None) for name in ("__getitem__", "__iter__", "__call__")]
    return [*gc.get_referents(obj), *(method for method in methods if isinstance(method, FunctionType | MethodType))]


def lend_globals(transforms: list[Any]) -> list[tuple[Any, Any]]:
    """Have them draw from the global generators. Returns their own, for `give_back`."""
    own = [(transform.random_generator, transform.py_random) for transform in transforms]
    shared = np.random.Generator(np.random.get_bit_generator()), random.random.__self__  # type: ignore[attr-defined]
    give_back(transforms, [shared] * len(transforms))
    return own


def give_back(transforms: list[Any], generators: list[tuple[Any, Any]]) -> None:
    for transform, pair in zip(transforms, generators):
        transform.set_random_state(*pair)
