import functools

import pytest
from harness import ON_HARDWARE, Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def pytest_runtest_setup(item):
    if ON_HARDWARE and item.get_closest_marker("simulated_only"):
        pytest.skip("needs the simulated GPU")


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Gives the result of a scenario, a function of a Machine, and runs each only once."""
    return functools.cache(lambda scenario: scenario(Machine(tmp_path_factory.mktemp("recorded"))))
