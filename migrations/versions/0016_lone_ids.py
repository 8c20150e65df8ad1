"""An inbox row that holds its event draws that event's id by default, which spares the writer a step of its plan."""

from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.execute("ALTER TABLE cepdb._inbox ALTER ids SET DEFAULT ARRAY[nextval('cepdb.events_id_seq')]")
