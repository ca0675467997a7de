import functools
import os
import signal

import pytest
from harness import ON_HARDWARE, TIMEOUT, Machine
from ordinary import OrdinaryMachine

# The folders and files whose tests give up root, unless they are marked as needing it.
AS_ORDINARY_USER = {"census", "verdicts"}


def pytest_configure(config):
    config.addinivalue_line("markers", "needs_root: changes user, which only root can do")
    # A shell ignores SIGINT and SIGQUIT in what it starts in the background, and nohup ignores
    # SIGHUP. Every program of a test would inherit that, and outlive the signal that it is sent.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            # A handler, unlike ignoring, isn't passed on, and pytest itself still lives through it.
            signal.signal(number, signal.SIG_DFL if number == signal.SIGCHLD else lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


def pytest_collection_modifyitems(config, items):
    # The machine with the GPU may lack the plugin. A test's own mark, or --timeout, comes first.
    if config.pluginmanager.hasplugin("timeout") and config.getoption("timeout") is None:
        for item in items:
            if not item.get_closest_marker("timeout"):
                item.add_marker(pytest.mark.timeout(2 * TIMEOUT))


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and item.config.getoption("markexpr") != "long":
        pytest.skip("`make test-long` runs it")
    if ON_HARDWARE and item.get_closest_marker("simulated_only"):
        pytest.skip("needs the simulated GPU")
    if os.geteuid() != 0 and item.get_closest_marker("needs_root"):
        pytest.skip("only root can change user")


@pytest.fixture
def machine(request, tmp_path):
    ordinary = (
        os.geteuid() == 0
        and AS_ORDINARY_USER & {request.path.name, request.path.parent.name}
        and not request.node.get_closest_marker("needs_root")
    )
    machine = (OrdinaryMachine if ordinary else Machine)(tmp_path)
    machine.shares_gpu = bool(request.node.get_closest_marker("shares_gpu"))
    machine.may_use_hardware = not request.node.get_closest_marker("simulated_only")
    return machine


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Gives the result of a scenario, a function of a Machine, and runs each only once."""
    return functools.cache(lambda scenario: scenario(Machine(tmp_path_factory.mktemp("recorded"))))
