import pytest

from tests.clients.desk import KEY, Desk

_CONFIG = f"""
[apps.default]
key = "{KEY}"

[aliases]
main = "chat/m"
fast = "chat/m"
claude-sonnet = "chat/m"
claude-haiku = "chat/small"
"""


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.timeout(900))  # the first test to need the clients installs them


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture(scope="module")
def module_gateway(launch_for_module):
    return launch_for_module(_CONFIG, key=KEY)


@pytest.fixture
def gateway(module_gateway, provider):
    """One with a key, and with the aliases that the examples use."""
    return module_gateway
