"""Programs written against a release keep working. Its records are never made again."""

import json
from pathlib import Path

import pytest
from reference.make_interface import arguments, flags

RELEASES = sorted(Path(__file__).with_name("reference").glob("interface_*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def test_every_released_call_is_still_valid(released):
    for path, (positional, named, required) in released["names"].items():
        now_positional, now_named, now_required = arguments(path)
        assert now_positional[: len(positional)] == positional, path
        assert set(named) <= set(now_named), path
        assert set(now_required) <= set(required), path


def test_every_released_flag_is_still_there(released):
    now = flags()
    for command, then in released["flags"].items():
        assert set(then) <= set(now[command]), command
