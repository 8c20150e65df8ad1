"""Install cepdb, and create the table and the rules. This is what autogenerate writes, formatted."""

import sqlalchemy as sa
from alembic import op

import cepdb.alembic  # noqa: F401

revision = "0001"
down_revision = None


def upgrade():
    op.install_cepdb()
    op.create_table(
        "positions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("van", sa.String(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("lon", sa.Double(), nullable=False),
        sa.Column("lat", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_rule("left_depot", "EVENT EXIT(POSITION p, ZONE z) PER van\nRETURN p.van AS van, z.name AS depot")
    op.create_rule(
        "left_twice",
        "EVENT ORDER(left_depot a, left_depot b) PER van\nWITHIN 1 h\nPOLICY CHRONICLE\n"
        "RETURN a.van AS van\nTODO tell_dispatch(a.van)",
    )


def downgrade():
    op.drop_rule("left_twice")
    op.drop_rule("left_depot")
    op.drop_table("positions")
    op.uninstall_cepdb()
