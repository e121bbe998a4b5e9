import pytest

from tests.support.dagster import deployed
from tests.support.judges import judges  # noqa: F401


@pytest.fixture
def dagster(workspace):
    with deployed(workspace) as deployment:
        yield deployment
