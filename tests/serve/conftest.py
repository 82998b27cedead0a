import pytest

from tests.serve.services import served


@pytest.fixture(autouse=True)
def no_key_from_the_environment(monkeypatch):
    monkeypatch.delenv("EDGEDET_API_KEY", raising=False)


@pytest.fixture(scope="session")
def url():
    """A service with the defaults."""
    with served() as address:
        yield address
