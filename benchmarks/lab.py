"""A throw-away server with default durability, its databases, and worker processes on them."""

import compileall
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from cepdb import embedded
from cepdb.embedded import programs
from cepdb.embedded.cluster import Cluster
from cepdb.errors import CepdbError

CEPDB = [sys.executable, "-m", "cepdb"]
HERE = Path(__file__).parent.parent
RELEASE = "b75970b"
"""The commit that the group `release` compares this checkout with."""
_PATIENCE_SECONDS = 600


class Cpu(NamedTuple):
    """Seconds of processor time."""

    writer: float = 0
    """The connection that stores the events, in the server."""
    server: float = 0
    """All the rest of the server."""
    worker: float = 0

    def since(self, before: "Cpu") -> "Cpu":
        return Cpu(*(now - then for now, then in zip(self, before, strict=True)))


@dataclass(frozen=True)
class Run:
    """One side's turn at a measure."""

    seconds: float
    events: int
    matches: tuple[int, int]
    """How many it found, and a checksum of what they are."""
    megabytes: float = 0
    cpu: Cpu = Cpu()  # noqa: RUF009

    @property
    def rate(self) -> float:
        return self.events / self.seconds


class Process:
    """A running process, as Linux accounts for it."""

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def peak_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6

    def stop(self) -> float:
        """Send SIGTERM, and return the peak megabytes of its whole life, the way out included."""
        peak = self.peak_megabytes()
        os.kill(self.pid, signal.SIGTERM)
        with suppress(IndexError):  # A process that has ended has no memory to report.
            while True:
                time.sleep(0.02)
                peak = self.peak_megabytes()
        return peak

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def cpu_with_children(self) -> float:
        """The seconds of it and of its children, living or dead."""
        ticks = 0
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):  # It has just ended.
                fields = stat.read_text().rpartition(")")[2].split()
                if self.pid in (int(stat.parent.name), int(fields[1])):
                    ticks += sum(map(int, fields[11:15]))
        return ticks / os.sysconf("SC_CLK_TCK")

    def precise_cpu_seconds(self) -> float:
        """Of all its threads, to the nanosecond."""
        return time.clock_gettime(~self.pid << 3 | 2)  # Linux's clock_getcpuclockid, which Python lacks.


class Database:
    """A database with PostGIS and cepdb, and an autocommit connection to it."""

    def __init__(self, name: str, lab: "Lab") -> None:
        self.name = name
        self.dsn = lab.cluster.url(name)
        self._lab = lab
        self.connection = self.connect()
        self.execute = self.connection.execute
        self.backend = Process(self.connection.info.backend_pid)
        self._worker: subprocess.Popen[bytes] | None = None

    def connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(self.dsn, autocommit=True)

    def value(self, query: str, *parameters: object) -> Any:
        return self.execute(query, parameters or None).fetchall()[0][0]

    def checksum(self, query: str) -> tuple[int, int]:
        """The number of a query's rows, and a hash of them that ignores their order."""
        total = f"SELECT count(*), coalesce(sum(hashtext(found::text)), 0) FROM ({query}) found"
        count, digest = self.execute(total).fetchall()[0]
        return count, digest

    def configure(self, **settings: str) -> None:
        for name, value in settings.items():
            self.execute("SELECT cepdb.configure(%s, %s)", [name, value])

    def define_rule(self, cdl: str, name: str = "benchmark") -> None:
        self.execute("SELECT cepdb.define_rule(%s, %s)", [name, cdl])

    def cpu(self) -> Cpu:
        """So far, with its worker running."""
        assert self._worker
        writer, server = self.backend.cpu_seconds(), Process(self._lab.cluster.pid()).cpu_with_children()
        return Cpu(writer, server - writer, Process(self._worker.pid).cpu_with_children())

    def run(self, command: str, *arguments: str | Path) -> None:
        """One of cepdb's commands."""
        line = [*CEPDB, command, "--dsn", self.dsn, *arguments]
        done = subprocess.run(line, cwd=self._lab.checkout, capture_output=True, text=True, check=False)
        if done.returncode:
            raise CepdbError(f"cepdb {command} failed in {self._lab.checkout}:\n{done.stderr.strip()}")

    def wait(self) -> None:
        """Return when all that is stored has been detected."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            try:
                self.execute("CALL cepdb.wait('5 s')")
                return
            except psycopg.errors.RaiseException as error:
                has_worker = self._worker is not None and self._worker.poll() is None
                if not (has_worker and str(error).startswith("timed out") and time.monotonic() < deadline):
                    raise CepdbError(str(error.diag.message_primary)) from error

    @contextmanager
    def worker(self, *options: str) -> Iterator[Process]:
        """A `cepdb worker` that has compiled the rules and caught up. Its log is shown only on a failure."""
        with tempfile.TemporaryFile("w+") as log:
            command = [*CEPDB, "worker", "--dsn", self.dsn, *options]
            process = self._worker = subprocess.Popen(command, cwd=self._lab.checkout, stderr=log)
            try:
                # This moves no clock that matters, but only a worker that has loaded its state can finish it.
                self.execute("SELECT cepdb.advance('1900-01-01Z')")
                self.wait()
                yield Process(process.pid)
            except BaseException:
                log.seek(0)
                sys.stderr.write(log.read())
                raise
            finally:
                process.terminate()
                process.wait()


@dataclass(frozen=True)
class Lab:
    cluster: Cluster
    scale: float = 1
    rounds: int = 1
    template: str = "template_cepdb"
    """A database with PostGIS and cepdb."""
    checkout: Path = HERE
    """Whose schema and commands are used."""
    other: "Lab | None" = None
    """The same server with another checkout, to compare this one with."""

    def scaled(self, size: float) -> int:
        return max(1, round(size * self.scale))

    @contextmanager
    def database(self, copy_of: Database | None = None) -> Iterator[Database]:
        """A new database, dropped afterwards. Copying one closes its connection."""
        name = f"benchmark_{uuid.uuid4().hex}"
        template = copy_of.name if copy_of else self.template
        if copy_of:
            copy_of.connection.close()
        # This strategy ends with a checkpoint, so no side pays for what the one before it wrote.
        self.administer(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        try:
            database = Database(name, self)
            with database.connection:
                yield database
        finally:
            self.administer(f"DROP DATABASE {name} WITH (FORCE)")

    def make_template(self) -> None:
        self.administer(f"CREATE DATABASE {self.template}")
        database = Database(self.template, self)
        with database.connection:
            database.execute("CREATE EXTENSION postgis")
            database.run("install")

    def administer(self, statement: str) -> None:
        with psycopg.connect(self.cluster.url(), autocommit=True) as admin:
            admin.execute(statement)

    def interleave(self, *sides: Callable[[], Run], same_matches: bool = True) -> list[Run]:
        """Run the sides in turn, round after round, and return each one's median run."""
        rounds = [[side() for side in sides] for _ in range(self.rounds)]
        found = [run.matches for runs in rounds for run in runs]
        if same_matches and len(set(found)) > 1:
            raise CepdbError(f"the sides found different matches. Their counts and checksums: {found}")
        return [sorted(runs, key=lambda run: run.seconds)[len(runs) // 2] for runs in zip(*rounds, strict=True)]


@contextmanager
def open_lab(scale: float = 1, rounds: int = 1, against: str | None = None) -> Iterator[Lab]:
    """Start a server with the embedded one's settings, and remove it afterwards. `against` is a commit."""
    with tempfile.TemporaryDirectory(prefix="cepdb-benchmark-") as name:
        Path(name).chmod(0o711)  # Root's server runs under another account.
        lab = Lab(Cluster(programs.fetch(), Path(name) / "server"), scale, rounds)
        try:
            compileall.compile_dir(HERE / "cepdb", quiet=1)  # As for the other side, and as pip does.
            lab.cluster.init(embedded.SETTINGS)
            lab.cluster.start()
            lab.make_template()
            if against:
                other = replace(lab, template="template_other", checkout=_check_out(against, Path(name) / "other"))
                other.make_template()
                lab = replace(lab, other=other)
            yield lab
        finally:
            lab.cluster.stop(signal.SIGQUIT)


def _check_out(commit: str, directory: Path) -> Path:
    archive = subprocess.run(["git", "archive", "--end-of-options", commit], cwd=HERE, capture_output=True, check=False)
    if archive.returncode:
        raise CepdbError(f"git cannot give the commit {commit}:\n{archive.stderr.decode().strip()}")
    directory.mkdir()
    subprocess.run(["tar", "-x"], cwd=directory, input=archive.stdout, check=True)
    compileall.compile_dir(directory / "cepdb", quiet=1)  # Else its first run would pay for that.
    return directory
