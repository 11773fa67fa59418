import pytest

from tests.mariadb import mariadb_server
from tests.postgres import postgres_server


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as server:
        yield server


@pytest.fixture(
    params=[
        "sqlite",
        *(pytest.param(name, marks=getattr(pytest.mark, name)) for name in ("postgres", "mariadb")),
    ]
)
def database(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/usage.db"
    return request.getfixturevalue(request.param).new_database()
