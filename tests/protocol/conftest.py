"""A real backend process on real Redis. The tests play Label Studio, so that they control every message."""

from functools import partial

import pytest

from tests.support.stack import Stack, no_label_studio
from tests.support.wire import WireStudy


@pytest.fixture(scope="package")
def variables(model_server):
    return model_server.variables | no_label_studio()


@pytest.fixture(scope="package")
def stack(tmp_path_factory, variables):
    with Stack(tmp_path_factory.mktemp("wire"), variables) as stack:
        yield stack


@pytest.fixture
def own_stack(tmp_path, variables, model):
    with Stack(tmp_path, variables) as stack:
        yield stack


@pytest.fixture
def study(stack, model):
    return partial(WireStudy, stack.services, stack.url)
