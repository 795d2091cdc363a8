"""Makes the methods of the blocking client from the coroutines in `calls`, with their signatures and docstrings."""

import functools
from typing import Any, Callable, Concatenate, Coroutine, Generator, Generic, ParamSpec, TypeVar

from .calls.named import Named
from .calls.resource import Resource
from .calls.streams import Stream

P = ParamSpec("P")
T = TypeVar("T")
Calls = TypeVar("Calls")
Opens = TypeVar("Opens", bound=Resource)
HasName = TypeVar("HasName", bound=Named)
Self = TypeVar("Self", bound="Blocking[Any]")

_SUSPENDED = "a call of the blocking client tried to suspend"


def run(call: Coroutine[Any, Any, T]) -> T:
    """On a blocking connection a coroutine never suspends, so its first step is its last."""
    try:
        call.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    except RuntimeError as error:
        if isinstance(error.__cause__, StopIteration):  # Python turns one from the caller's own callback into this.
            raise error.__cause__ from None
        raise
    raise RuntimeError(_SUSPENDED)


class Blocking(Generic[Calls]):
    """The blocking form of a class in `calls`."""

    def __init__(self, calls: Calls) -> None:
        self._calls = calls


class BlockingNamed(Blocking[HasName]):
    def __init__(self, calls: HasName) -> None:
        super().__init__(calls)
        self.name = calls.name

    def __repr__(self) -> str:
        return repr(self._calls)


class BlockingResource(Blocking[Opens]):
    """It opens as it is made."""

    def __init__(self, calls: Opens) -> None:
        super().__init__(run(calls._open()))

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends it, on the server too. Closing again does nothing."""
        run(self._calls.close())


def method(call: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(call)
    def blocking(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return run(call(self._calls, *arguments, **keywords))

    return blocking


def chained_method(
    call: Callable[Concatenate[Any, P], Coroutine[Any, Any, Any]], result: Callable[[Any], T]
) -> Callable[Concatenate[Any, P], T]:
    """For a call that gives an object of `calls`. `result` makes its blocking form, unless it is the same object."""

    @functools.wraps(call)
    def blocking(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> Any:
        given = run(call(self._calls, *arguments, **keywords))
        return self if given is self._calls else result(given)

    return blocking


def wrapping_method(
    call: Callable[Concatenate[Any, P], Calls], result: Callable[[Calls], T]
) -> Callable[Concatenate[Any, P], T]:
    """For a call that is no coroutine, and gives an object of `calls`. `result` makes its blocking form."""

    @functools.wraps(call)
    def blocking(self: Any, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return result(call(self._calls, *arguments, **keywords))

    return blocking


def stream_method(
    call: Callable[Concatenate[Any, P], Stream[T]]
) -> Callable[Concatenate[Any, P], Generator[T, None, None]]:
    """The stream opens at the call."""
    open_generator: Callable[[Stream[T]], Generator[T, None, None]] = _open_generator
    return wrapping_method(call, open_generator)


def _open_generator(stream: Stream[T]) -> Generator[T, None, None]:
    generator = _generate(stream)
    next(generator)  # A generator that has not started would skip its `finally` when closed.
    return generator


def _generate(stream: Stream[Any]) -> Generator[Any, None, None]:
    try:
        run(stream._open())
        yield None
        while (items := run(stream._next_items())) is not None:
            yield from items
    finally:
        stream._end()
