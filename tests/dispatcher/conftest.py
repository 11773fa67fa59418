import pytest

from batchyard.store.database import migrate, open_engine
from tests.dispatcher.world import World, manifest


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "empty.db"
    engine = open_engine(f"sqlite:///{path}")
    migrate(engine)
    engine.dispose()
    return path


@pytest.fixture
def make_world(empty_store, tmp_path):
    worlds = []

    def make(**settings):
        worlds.append(World(empty_store, tmp_path, manifest(**settings)))
        return worlds[-1]

    yield make
    for world in worlds:
        world.check()
        world.close()


@pytest.fixture
def world(make_world):
    return make_world()
