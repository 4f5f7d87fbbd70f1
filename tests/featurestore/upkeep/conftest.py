import shutil

import pytest

from tests.featurestore.upkeep.home import SETTINGS, fill
from tests.support.homes import TestClock, make_store


@pytest.fixture(scope="session")
def filled_once(tmp_path_factory):
    store = make_store(tmp_path_factory.mktemp("filled") / "home", SETTINGS, TestClock())
    return store, fill(store)


@pytest.fixture
def full(filled_once, tmp_path, clock):
    """A filled home of this test's own, at tmp_path/home."""
    shutil.copytree(filled_once[0].home, tmp_path / "home")
    return make_store(tmp_path / "home", clock=clock)
