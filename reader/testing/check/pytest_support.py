"""The checks as pytest tests."""

import inspect
import types
from collections.abc import Callable
from typing import Any

from reader.testing.check.report import format_failure
from reader.testing.check.runner import check, select_invariants


def invariant_tests(make: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Turn a factory named `test_...` into one test for each invariant. It takes the options of `check`."""
    if make is None:
        return lambda make: invariant_tests(make, **options)
    import pytest

    expected = options.pop("expected_failures", None) or {}
    chosen = select_invariants(options.pop("only", None), options.pop("skip", ()), options.get("extra", ()), expected)

    def marks(name: str) -> list[Any]:
        return (
            [pytest.mark.xfail(reason=expected[name], strict=True, raises=pytest.fail.Exception)]
            if name in expected
            else []
        )

    def run(factory: Callable[..., Any], invariant: str) -> None:
        outcome = check(factory, only=[invariant], **options)[invariant]
        if outcome.status == "skipped":
            pytest.skip(f"{invariant} {outcome.reason}")
        if outcome.status == "failed":
            pytest.fail(format_failure(outcome, invariant), pytrace=False)

    def function(invariant: str) -> None:
        run(make, invariant)

    def method(self: object, invariant: str) -> None:
        run(types.MethodType(make, self), invariant)

    test = method if "self" in inspect.signature(make).parameters else function
    test.__name__, test.__doc__ = getattr(make, "__name__", "test"), make.__doc__
    return pytest.mark.parametrize("invariant", [pytest.param(item.name, marks=marks(item.name)) for item in chosen])(
        test
    )
