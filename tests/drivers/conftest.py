import pytest

from tests.support import least_generous


@pytest.fixture
def least_generous_driver(context, monkeypatch, request):
    if not request.config.getoption("--least-generous"):
        least_generous.impose(context, monkeypatch)


@pytest.fixture(params=["as it is", "least generous"])
def either_driver(request):
    if request.param == "least generous":
        request.getfixturevalue("least_generous_driver")
