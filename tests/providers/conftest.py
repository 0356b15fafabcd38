from functools import partial

import pytest

from tests.support.reach import Setup


@pytest.fixture
def load(tmp_path, monkeypatch):
    return partial(Setup, tmp_path, monkeypatch)
