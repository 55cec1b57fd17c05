import pytest

import dico_edge
from tests.support.needs import FORMAT_1, FORMAT_2
from tests.support.scenes import Scene


@pytest.fixture(scope="module", params=[FORMAT_1, FORMAT_2], ids=["no parts", "parts"])
def either_model(request):
    with dico_edge.Model(request.param / "bundle", "cpu", "fp32") as loaded:
        yield loaded


@pytest.fixture
def scene(either_model, tmp_path):
    return Scene(either_model, tmp_path / "gallery")
