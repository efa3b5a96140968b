import pytest

from tests.support.browser import Annotator, chromium
from tests.support.model_server import ModelServer
from tests.support.stack import Stack

Stack.cold = False


@pytest.fixture
def cold(monkeypatch):
    """For a test whose commands are to start exactly as a user's do."""
    monkeypatch.setattr(Stack, "cold", True)


@pytest.fixture(scope="session")
def model_server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def model(model_server):
    model_server.reset()
    yield model_server
    model_server.released.set()


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def annotator(browser, label_studio):
    annotator = Annotator(browser, label_studio.url)
    yield annotator
    annotator.page.context.close()
