"""The command copies this file to `sitecustomize.py` on the script's path, so Python runs it in each of its processes.

It imports nothing until the script has imported a loader, since the script may first set how NumPy or PyTorch start.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

PACKAGE_VARIABLE = "MINIBATCH_READER_PACKAGE"
_LOADER_MODULES = ("torch", "reader.torch.loader", "reader.data_reader")


class _AfterImport:
    """An import finder that finds nothing itself, and starts the watching once a loader's module has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _LOADER_MODULES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, specs), None)
        if spec is not None and isinstance(spec.loader, importlib.machinery.SourceFileLoader):

            def execute(module: Any) -> None:
                del spec.loader.exec_module
                spec.loader.exec_module(module)
                _attach()

            spec.loader.exec_module = execute  # type: ignore[method-assign]
        return spec


def _attach() -> None:
    try:
        package = os.environ[PACKAGE_VARIABLE]
        if importlib.util.find_spec("reader") is None:  # The command was run from a checkout.
            sys.path.append(os.path.dirname(package))
        origin = getattr(importlib.util.find_spec("reader"), "origin", None)
        if not origin or not os.path.samefile(os.path.dirname(origin), package):
            raise ImportError(f"the name `reader` is taken by {origin}")
        importlib.import_module("reader.testing.watch.process").attach(os.path.dirname(__file__))
    except Exception as error:
        print(f"minibatch-reader cannot watch this process: {error}", file=sys.stderr)


def _run_hidden_sitecustomize() -> None:
    others = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _AfterImport())
    _run_hidden_sitecustomize()
