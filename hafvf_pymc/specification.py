"""Learners and responses as plain data, for TOML files and saved fits."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import hafvf_pymc
from hafvf_pymc.arguments import unknown
from hafvf_pymc.errors import InputError


class Component:
    """A frozen dataclass whose fields are plain data or other components."""

    _classes: ClassVar[dict[str, type["Component"]]] = {}

    def __init_subclass__(cls) -> None:
        Component._classes[cls.__name__] = cls

    def to_dict(self) -> dict[str, Any]:
        """The class's name and its options."""
        fields: Any = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        options = {field.name: getattr(self, field.name) for field in fields}
        nested = {k: v.to_dict() for k, v in options.items() if isinstance(v, Component)}
        return {"name": type(self).__name__, **options, **nested}

    @classmethod
    def from_dict(cls, specification: Mapping[str, Any] | str) -> Self:
        """The inverse of `to_dict`. A name alone gives the defaults."""
        options = {"name": specification} if isinstance(specification, str) else {**specification}
        for public in hafvf_pymc.__all__:  # a class is known once its module has loaded
            if public[0].isupper():
                getattr(hafvf_pymc, public)
        known: dict[str, Any] = {
            name: each
            for name, each in cls._classes.items()
            if issubclass(each, cls) and dataclasses.is_dataclass(each)
        }
        name = options.pop("name", None)
        if name not in known:
            error = unknown(cls.__name__.lower(), name, known)
            raise InputError(f"{error} If it is your own class, define or import it first.")
        fields = [field.name for field in dataclasses.fields(known[name])]
        for option, value in options.items():
            if option not in fields:
                raise unknown(f"option of {name}", option, fields)
            options[option] = _restore(value)
        return known[name](**options)


def _restore(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Component.from_dict(value)
    return tuple(map(_restore, value)) if isinstance(value, list) else value
