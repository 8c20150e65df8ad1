"""A worker in a process of its own, for examples that wait."""

import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def running_worker(dsn):
    with subprocess.Popen([sys.executable, "-m", "cepdb", "worker", "--dsn", dsn]) as process:
        try:
            yield
        finally:
            process.kill()
