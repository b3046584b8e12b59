from run.conftest import commit, gradfix, warm, write  # noqa: F401
