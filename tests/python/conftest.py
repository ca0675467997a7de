import pytest
from installs import Install, pack


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    return pack(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def install(tmp_path_factory, wheel):
    return Install(tmp_path_factory.mktemp("install") / "środowisko", "--no-index", wheel)
