import pytest

from tests.support import needs


@pytest.fixture(autouse=True)
def _the_setup_extra():
    for name in ("zeep", "wsdiscovery", "ruamel.yaml"):
        needs.module(name)
