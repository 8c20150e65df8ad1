import logging
import os
from pathlib import Path

from alembic import context
from models import Base
from sqlalchemy import create_engine, make_url, pool

import cepdb.alembic  # noqa: F401

logging.basicConfig(format="%(message)s")
logging.getLogger("alembic.runtime.migration").setLevel(logging.INFO)
logging.getLogger("alembic.cepdb").setLevel(logging.INFO)

if context.is_offline_mode():
    context.configure(dialect_name="postgresql", literal_binds=True, dialect_opts={"paramstyle": "named"})
    with context.begin_transaction():
        context.run_migrations()
else:
    url = make_url(os.environ["CEPDB_DSN"]).set(drivername="postgresql+psycopg")
    with create_engine(url, poolclass=pool.NullPool).connect() as connection:
        context.configure(
            connection=connection,
            target_metadata=Base.metadata,
            cepdb_rules=Path(__file__).parent.parent / "rules",
        )
        with context.begin_transaction():
            context.run_migrations()
