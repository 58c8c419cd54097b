"""Keys for the caches of compiled code, which must tell any two models apart.

A user's learner may be unhashable, may keep options that its `==` and `repr` leave out, and may be
changed between two fits. So a key is a snapshot of its class and of all that it holds.
"""

import dataclasses
import pickle
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property, lru_cache, wraps
from typing import Any

from hafvf_pymc.core.component import Component

_KEPT = 16  # results of each function


def fingerprint(value: Any) -> Hashable:
    kind: Any = type(value)
    if isinstance(value, Component) or dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        names = {field.name for field in fields} | set(getattr(value, "__dict__", ()))
        held = (k for k in sorted(names) if not isinstance(getattr(kind, k, None), cached_property))
        return kind, tuple((name, fingerprint(getattr(value, name, None))) for name in held)
    if isinstance(value, Mapping):
        return kind, fingerprint([*value.items()])
    if isinstance(value, list | tuple):
        return kind, tuple(map(fingerprint, value))
    return value if isinstance(value, Hashable) else pickle.dumps(value)


def cached[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """As `lru_cache`, by the fingerprint of the arguments."""
    results: Callable[[Hashable], list[R]] = lru_cache(_KEPT)(lambda _: [])

    @wraps(function)
    def look_up(*args: P.args, **kwargs: P.kwargs) -> R:
        if not (found := results(fingerprint((args, kwargs)))):
            found.append(function(*args, **kwargs))
        return found[0]

    return look_up
