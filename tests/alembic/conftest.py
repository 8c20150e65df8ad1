"""A user's Alembic project, made by `alembic init`, on a database without cepdb."""

import io
import subprocess
import textwrap
from pathlib import Path

import psycopg
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, make_url

ENV = """
from alembic import context
from sqlalchemy import create_engine, pool

import cepdb.alembic

url, options = context.config.attributes["url"], context.config.attributes["options"]
if context.is_offline_mode():
    context.configure(url=url, literal_binds=True)
    with context.begin_transaction():
        context.run_migrations()
else:
    with create_engine(url, poolclass=pool.NullPool).connect() as connection:
        context.configure(connection=connection, **options)
        with context.begin_transaction():
            context.run_migrations()
"""


class Project:
    def __init__(self, root, dsn, psql):
        self.dsn = dsn
        self.psql = psql
        self.rules = root / "rules"
        self.rules.mkdir()
        self.options = {"target_metadata": MetaData(), "cepdb_rules": str(self.rules)}
        self.config = Config(root / "alembic.ini", stdout=io.StringIO())
        command.init(self.config, str(root / "migrations"))
        (root / "migrations" / "env.py").write_text(ENV)
        self.config = Config(root / "alembic.ini", stdout=io.StringIO(), attributes={"options": self.options})
        self.use("psycopg")

    def use(self, driver):
        self.config.attributes["url"] = make_url(self.dsn).set(drivername=f"postgresql+{driver}")

    def rule(self, name, cdl):
        (self.rules / f"{name}.cdl").write_text(cdl, encoding="utf-8")

    def revision(self, upgrade, downgrade="pass"):
        """Add a revision with these bodies."""
        bodies = {"upgrade": upgrade, "downgrade": downgrade}
        self.revision_from(
            "".join(f"def {name}():\n{textwrap.indent(textwrap.dedent(b), '    ')}\n" for name, b in bodies.items())
        )

    def revision_from(self, source):
        path = Path(command.revision(self.config).path)
        path.write_text(path.read_text().split("def upgrade")[0] + source, encoding="utf-8")
        for cached in path.parent.glob("__pycache__/*"):
            cached.unlink()

    def autogenerate(self):
        """Add a revision, and return its text."""
        return Path(command.revision(self.config, autogenerate=True).path).read_text(encoding="utf-8")

    def upgrade(self):
        command.upgrade(self.config, "head")

    def downgrade(self):
        command.downgrade(self.config, "-1")

    def check(self):
        command.check(self.config)

    def run_offline(self, direction, revisions):
        """Write the SQL without a database, then run it with psql."""
        self.config.output_buffer = io.StringIO()
        getattr(command, direction)(self.config, revisions, sql=True)
        script = self.config.output_buffer.getvalue().encode()
        subprocess.run([self.psql, "-Xq", "-v", "ON_ERROR_STOP=1", self.dsn], input=script, check=True)

    def query(self, statement):
        with psycopg.connect(self.dsn) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def sources(self):
        return dict(self.query("SELECT name, source FROM cepdb.rules"))

    def has_cepdb(self):
        return self.query("SELECT to_regnamespace('cepdb') IS NOT NULL") == [(True,)]


@pytest.fixture
def project(tmp_path, empty_dsn, cluster):
    return Project(tmp_path, empty_dsn, cluster.program("psql"))
