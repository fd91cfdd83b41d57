"""Wraps a function of any kind, so that something happens before and after its body runs."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])
    State = TypeVar("State")


def around(
    function: Function, begin: Callable[[], State], end: Callable[[State], None]
) -> Function:
    """Returns a function of the same kind, which passes to `end` whatever `begin` returned."""
    import functools
    import inspect

    def call(*args: Any, **kwargs: Any) -> Any:
        state = begin()
        try:
            return function(*args, **kwargs)
        finally:
            end(state)

    async def wait(*args: Any, **kwargs: Any) -> Any:
        state = begin()
        try:
            return await function(*args, **kwargs)
        finally:
            end(state)

    def generate(*args: Any, **kwargs: Any) -> Any:
        state = begin()
        try:
            return (yield from function(*args, **kwargs))
        finally:
            end(state)

    wrapper: Any = call
    if inspect.isasyncgenfunction(function):
        raise TypeError("an async generator cannot be decorated: use `with` inside it")
    if inspect.iscoroutinefunction(function):
        wrapper = wait
    elif inspect.isgeneratorfunction(function):
        wrapper = generate
    wrapped: Function = functools.update_wrapper(wrapper, function)  # type: ignore[assignment]
    return wrapped
