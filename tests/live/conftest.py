"""Real Label Studio, Redis and Chromium, shared by all these tests. Each test has a project of its own."""

from functools import partial

import pytest

from backend.sync.changes import change_study
from tests.support.project import PATIENT, Project, Server
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def label_studio(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("label-studio"), PATIENT)
    with server.process:
        yield server


@pytest.fixture(scope="session")
def stack(tmp_path_factory, label_studio, model_server):
    with Stack(tmp_path_factory.mktemp("stack"), label_studio.variables | model_server.variables) as stack:
        yield stack


@pytest.fixture
def own_stack(tmp_path, label_studio, model):
    """For tests that break things. Its backend is not started yet."""
    with Stack(tmp_path, label_studio.variables | model.variables, serve=False) as stack:
        yield stack


@pytest.fixture
def project(label_studio, stack, model):
    before = set(stack.store.studies.uids())
    yield partial(Project, label_studio, stack)
    # Their routine checks would otherwise call the model, and slow Label Studio, during later tests.
    for uid in set(stack.store.studies.uids()) - before:
        if stack.store.studies.exists(uid):
            change_study(stack.store, uid, connected=False)
