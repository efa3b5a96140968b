"""Label Studio as teams run it: on PostgreSQL, behind nginx under a path, with its files in S3."""

from contextlib import ExitStack

import pytest

from backend.local.processes import free_port
from tests.support.deployed import ObjectStore, label_studio_at, nginx, postgresql
from tests.support.project import PATIENT, Server
from tests.support.stack import Stack


@pytest.fixture(scope="package")
def bucket(tmp_path_factory):
    with ObjectStore(tmp_path_factory.mktemp("s3")) as store:
        yield store


@pytest.fixture(scope="package")
def label_studio(tmp_path_factory, bucket):
    folder, port = tmp_path_factory.mktemp("production"), free_port()
    url = f"http://127.0.0.1:{port}/studio"
    with ExitStack() as running:
        variables = running.enter_context(postgresql(folder / "postgresql")) | bucket.for_uploads("uploads")
        variables |= PATIENT | {"LABEL_STUDIO_HOST": url, "TASK_API_PAGE_SIZE_MAX": "100"}
        server = Server(folder / "label-studio", variables)
        running.enter_context(server.process)
        running.enter_context(nginx(folder / "nginx", port, label_studio_at("/studio", server.upstream, 20)))
        yield server.behind(url)


@pytest.fixture
def stack(tmp_path, label_studio, model):
    with Stack(tmp_path, label_studio.variables | model.variables) as stack:
        yield stack
