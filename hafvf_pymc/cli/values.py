"""The text of an option, turned into the plain data that an analysis file would hold."""

import math
import re
import tomllib
from argparse import ArgumentTypeError
from typing import Any

import hafvf_pymc


def count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def seed(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number such as 0.5")


def pair(text: str) -> tuple[float, float]:
    if len(parts := text.split(",")) != 2:
        raise ArgumentTypeError(f"{text!r} is not two numbers such as 5,1")
    return number(parts[0]), number(parts[1])


def path(text: str) -> str:
    if not text.strip():  # as from an unset shell variable
        raise ArgumentTypeError("the path is empty")
    return text


def labels(text: str) -> list[str]:
    """`a,b`. Labels stay text, so that 007 is not 7."""
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise ArgumentTypeError(f"{text!r} has an empty entry")
    return items


def setting(text: str) -> tuple[str, Any]:
    """`name=value`, where the value is written as in TOML, though words need no quotes."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    if value.lower() in ("true", "false", "none"):
        return name, {"true": True, "false": False, "none": None}[value.lower()]
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value if re.fullmatch(r"[^\d\W][\w\s:+*()-]*|\(.*", value) else number(value)


def named_settings(text: str) -> dict[str, Any]:
    """`name` or `name:option=value,option=value`."""
    name, _, options = text.partition(":")
    entries = re.split(r",(?=\s*\w+\s*=)", options) if options else []
    return {**dict(map(setting, entries)), "name": name.strip()}


def component(text: str) -> dict[str, Any]:
    """A learner or a response with its options. `rescorla-wagner` names `RescorlaWagner`."""
    settings = named_settings(text)
    classes = {name.lower(): name for name in dir(hafvf_pymc) if name[0].isupper()}
    name = settings["name"]
    return settings | {"name": classes.get(re.sub("[-_ ]", "", name).lower(), name)}
