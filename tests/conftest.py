import multiprocessing.util
from collections import Counter

import pytest

pytest.register_assert_rewrite("rules.checks")


@pytest.fixture(scope="session", autouse=True)
def short_socket_paths():
    """`multiprocessing` keeps the first temporary folder that it sees, and makes sockets there.
    The folder of a test that has set its own would be too long for one, and is soon removed."""
    multiprocessing.util.get_temp_dir()


def pytest_terminal_summary(terminalreporter):
    causes = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for cause, count in causes.most_common():
        terminalreporter.write_line(f"{count} x {cause}")
