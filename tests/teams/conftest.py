import pytest

from tests.support.redis import Redis


@pytest.fixture
def redis(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server
