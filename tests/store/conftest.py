import pytest

from tests.store.site import Site
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def new_url(request):
    """Gives `store.url` for an empty database; None for SQLite."""
    if request.param == "sqlite":
        return lambda: None
    return request.getfixturevalue("postgres").database


@pytest.fixture
def site(new_url, tmp_path, launch):
    return Site(tmp_path, new_url(), launch)


@pytest.fixture(scope="module")
def shared_site(new_url, tmp_path_factory, launch_for_module):
    return Site(tmp_path_factory.mktemp("site"), new_url(), launch_for_module)


@pytest.fixture
def sqlite_site(tmp_path, launch):
    return Site(tmp_path, None, launch)
