import multiprocessing.util

import pytest


@pytest.fixture(scope="session", autouse=True)
def short_socket_paths():
    """`multiprocessing` keeps the first temporary folder that it sees, and makes sockets there.
    The folder of a test that has set its own would be too long for one, and is soon removed."""
    multiprocessing.util.get_temp_dir()
