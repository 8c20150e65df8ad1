"""Watch the table, and add the depot and the action. Autogenerate does not write these."""

from alembic import op

import cepdb.alembic  # noqa: F401

revision = "0002"
down_revision = "0001"


def upgrade():
    op.create_watch("positions", "POSITION", time_column="at", lon_column="lon", lat_column="lat")
    op.create_zone("North depot", "POLYGON((4.89 52.37, 4.91 52.37, 4.91 52.39, 4.89 52.39, 4.89 52.37))")
    op.create_action("tell_dispatch", "notify", "dispatch")


def downgrade():
    op.drop_action("tell_dispatch")
    op.drop_zone("North depot")
    op.drop_watch("positions")
