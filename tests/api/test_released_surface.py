"""A program written against a release keeps working: no name, parameter, flag, route or key of one may go."""

import inspect
import re
from dataclasses import fields, is_dataclass
from importlib.util import find_spec

import pytest

import dico_edge
from tests.support import surface
from tests.support.needs import ROOT

LISTS = {path.stem: set(path.read_text().splitlines()) for path in ROOT.glob("tests/fixtures/surface-*.txt")}
RELEASED = set().union(*LISTS.values())
NEEDS_TORCH = {line for line in RELEASED if line.startswith("torch ")}
NEEDS_BROKER = {line for line in RELEASED if line.startswith("mqtt ")}


def test_nothing_released_has_gone():
    assert len(LISTS["surface-4e1827c"]) > 1100 and len(LISTS["surface-ff85bfb"]) > 3500
    assert RELEASED - NEEDS_TORCH - NEEDS_BROKER - {*surface.python(), *surface.flags(), *surface.answers()} == set()


def test_nothing_released_has_gone_from_mqtt():
    assert "mqtt dico-edge/status says offline" in NEEDS_BROKER
    assert NEEDS_BROKER - set(surface.mqtt()) == set()


@pytest.mark.heavy
@pytest.mark.skipif(not find_spec("torch"), reason="Training needs PyTorch")
def test_nothing_released_has_gone_from_training_and_export():
    assert "torch setting prototype_residual" in NEEDS_TORCH
    assert NEEDS_TORCH - set(surface.training()) == set()


def public():
    for name in dico_edge.__all__:
        yield getattr(dico_edge, name)
    yield from (part for name, part in vars(dico_edge.Model).items() if inspect.isfunction(part) and name[0] != "_")


@pytest.mark.parametrize("value", list(public()), ids=lambda value: value.__qualname__)
def test_each_public_name_documents_exactly_its_parameters(value):
    wanted = [field.name for field in fields(value)] if is_dataclass(value) else inspect.signature(value).parameters
    listed = re.search(r"(?ms)^(?:Args|Attributes):\n(.*?)(?:\n\n|\Z)", inspect.getdoc(value))
    assert re.findall(r"(?m)^    (\w+): ", listed[1] if listed else "") == [name for name in wanted if name != "self"]
