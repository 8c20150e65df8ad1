from tests.worker.conftest import idle, live, stage  # noqa: F401
