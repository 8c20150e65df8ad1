"""One PostgreSQL cluster, reached only through a Unix socket in a private directory."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psycopg
from psycopg import pq

from cepdb.embedded import account
from cepdb.embedded.locks import exclusive, is_held
from cepdb.errors import CepdbError

SUPERUSER = "postgres"
PORT = 5432  # Only names the socket file: nothing listens on TCP.
_LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
_PATIENCE_SECONDS = 300  # Recovery after a crash may have gigabytes of WAL to replay.
# A socket's whole path may take 103 bytes, and clients disagree on how a URL spells spaces and commas.
_FIT_FOR_A_SOCKET = re.compile(r"[A-Za-z0-9_./-]{1,88}")


class Cluster:
    """Runs the programs in `bin_directory` on the data, log and socket kept in `directory`.

    Callers must not overlap `init`, `start` and `stop`.
    """

    def __init__(self, bin_directory: Path, directory: Path) -> None:
        self.bin_directory = bin_directory
        self.directory = directory.resolve()
        self.data = self.directory / "data"
        self.log = self.directory / "log"
        self.socket_directory = _socket_directory(self.directory)
        # Every server process inherits this lock. A pid file cannot tell whether a server lives: after a kill or a
        # reboot, its number may be a zombie's or another program's.
        self._alive = self.directory / "alive"

    def program(self, name: str) -> Path:
        """The path of `psql`, `pg_dump`, `pg_restore` or another program of the server's version."""
        return self.bin_directory / name

    def url(self, database: str = "postgres", user: str = SUPERUSER) -> str:
        """A URL for libpq and SQLAlchemy alike. It states the port so that PGPORT cannot redirect it."""
        return f"postgresql://{user}@/{database}?host={self.socket_directory}&port={PORT}"

    def answers(self, database: str = "postgres") -> bool:
        """Whether the server accepts a connection to the database now."""
        if not account.is_ours(self.socket_directory):
            return False
        try:
            psycopg.connect(self.url(database), connect_timeout=10).close()
        except psycopg.OperationalError:
            return False
        return True

    def init(self, settings: Mapping[str, str]) -> None:
        """Create the data directory with these server settings, unless it exists."""
        if self.data.exists():
            return
        account.make_reachable(self.directory.parent)
        account.make_private(self.directory)
        # The directory gets its name last, so that an interruption cannot leave half a cluster.
        unfinished = self.directory / "unfinished"
        command = [str(self.program("initdb")), f"--pgdata={unfinished}", f"--username={SUPERUSER}"]
        command += ["--encoding=UTF8", f"--locale={_LOCALE}", "--auth-local=trust", "--auth-host=reject"]
        if settings.get("fsync") == "off":
            command.append("--no-sync")
        with exclusive(self._alive) as lock:
            shutil.rmtree(unfinished, ignore_errors=True)
            initdb = subprocess.run(
                command, capture_output=True, text=True, check=False, pass_fds=[lock], **account.process_options()
            )
        if initdb.returncode:
            raise CepdbError(f"could not create a database cluster in {self.directory}:\n{initdb.stderr.strip()}")
        with (unfinished / "postgresql.conf").open("a") as configuration:
            configuration.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        unfinished.rename(self.data)

    def start(self) -> None:
        """Start the server unless it runs, and return when it accepts connections. It outlives this process."""
        server = None
        for _ in self._polls("start"):
            if self._accepts_connections():
                return
            if server is None and not is_held(self._alive):
                server = self._spawn()
            elif server is not None and server.poll() is not None:
                last_lines = self.log.read_text(errors="replace").splitlines()[-5:]
                raise CepdbError("\n".join([f"the embedded server did not start. {self.log} ends:", *last_lines]))

    def stop(self, how: signal.Signals = signal.SIGINT) -> bool:
        """Shut down cleanly, or with SIGQUIT as in a crash. Return whether the server was running."""
        signalled = False
        for _ in self._polls("stop"):
            if not is_held(self._alive):
                break
            if not signalled:
                # A server that has only just been spawned has no pid file yet, or an empty one.
                with suppress(FileNotFoundError, ValueError, ProcessLookupError):
                    os.kill(self.pid(), how)
                    signalled = True
        if self.socket_directory != self.directory and account.is_ours(self.socket_directory):
            shutil.rmtree(self.socket_directory)
        return signalled

    def pid(self) -> int:
        """The number of the running server's main process."""
        return int((self.data / "postmaster.pid").read_text().partition("\n")[0])

    def _accepts_connections(self) -> bool:
        # A ping, not a connection: a server that turns this client away is up, and the client should hear why.
        return account.is_ours(self.socket_directory) and pq.PGconn.ping(self.url().encode()) == pq.Ping.OK

    def _spawn(self) -> subprocess.Popen[bytes]:
        account.make_reachable(self.directory.parent)
        account.make_private(self.directory)
        account.make_private(self.socket_directory)
        command = [str(self.program("postgres")), "-D", str(self.data), "-p", str(PORT)]
        command += ["-k", str(self.socket_directory), "-c", "listen_addresses="]
        with exclusive(self._alive) as lock, self.log.open("ab") as log:
            (self.data / "postmaster.pid").unlink(missing_ok=True)
            (self.socket_directory / f".s.PGSQL.{PORT}.lock").unlink(missing_ok=True)
            server = subprocess.Popen(
                command, stdout=log, stderr=log, pass_fds=[lock], start_new_session=True, **account.process_options()
            )
        threading.Thread(target=server.wait, daemon=True).start()  # Leaves no zombie if it ends before we do.
        return server

    def _polls(self, goal: str) -> Iterator[None]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            yield
            time.sleep(0.02)
        raise CepdbError(f"the embedded server did not {goal} in {_PATIENCE_SECONDS} seconds. See {self.log}")


def _socket_directory(directory: Path) -> Path:
    if _FIT_FOR_A_SOCKET.fullmatch(str(directory)):
        return directory
    # Not TMPDIR, which may be as unfit, and may differ between two commands that must find the same server.
    return Path("/tmp") / f"cepdb-{os.geteuid()}-{hashlib.sha256(bytes(directory)).hexdigest()[:16]}"
