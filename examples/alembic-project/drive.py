"""Drive a van out of the depot twice, and read what cepdb found."""

import os
from datetime import UTC, datetime, timedelta

from models import Position
from sqlalchemy import create_engine, make_url, select
from sqlalchemy.orm import Session

import cepdb
from cepdb.models import CompositeEvent

engine = create_engine(make_url(os.environ["CEPDB_DSN"]).set(drivername="postgresql+psycopg"))
start = datetime.now(UTC) - timedelta(minutes=30)

with Session(engine) as session:
    for step, lon in enumerate([4.90, 4.95, 4.90, 4.95]):
        session.add(Position(van="V1", at=start + timedelta(minutes=5 * step), lon=lon, lat=52.38))
    session.commit()

    cepdb.connect(session).wait()
    for match in session.scalars(select(CompositeEvent).order_by(CompositeEvent.id)):
        print(match.rule, match.attrs["van"])
