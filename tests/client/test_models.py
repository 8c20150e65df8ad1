"""The SQLAlchemy models."""

from datetime import UTC, datetime, timedelta

import pytest
from shapely import Point, box
from sqlalchemy import create_engine, make_url, select
from sqlalchemy.orm import Session

from cepdb import models
from cepdb.worker import drain

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)


@pytest.fixture
def session(dsn):
    engine = create_engine(make_url(dsn).set(drivername="postgresql+psycopg"))
    with Session(engine) as opened:
        yield opened
    engine.dispose()


def test_every_model_reads_its_table(session):
    for mapper in models.Base.registry.mappers:
        assert session.scalars(select(mapper)).all() == []


@pytest.mark.unpacked
def test_an_event_added_to_a_session_takes_the_databases_defaults(session):
    event = models.Event(type="A", geom="SRID=4326;POINT(1 2)")
    session.add(event)
    session.commit()
    assert (event.id, event.attrs, event.late, event.shape) == (1, {}, False, Point(1, 2))


def test_a_match_leads_to_its_events_parts_and_calls_and_can_be_edited(client, session, dsn):
    client.define_zone("Dock", box(0, 0, 1, 1))
    client.define_rule("pair", "EVENT ORDER(A a, INSIDE(B b, ZONE z)) WITHIN 1 h TODO tell(z.name)")
    client.emit("B", {}, Point(0.5, 0.5), NOON + timedelta(minutes=1))
    client.emit("A", {}, None, NOON)
    drain(dsn)

    inside = models.Zone.geom.ST_Intersects(models.CompositeEvent.geom)
    match = session.scalars(select(models.CompositeEvent).join(models.Zone, inside)).one()
    assert [(event.type, event.shape) for event in match.events] == [("A", None), ("B", Point(0.5, 0.5))]
    assert {part.variable: part.event.type for part in match.parts if part.event} == {"a": "A", "b": "B"}
    assert "Dock" in {part.zone for part in match.parts}
    assert [(call.action, call.arguments) for call in match.calls] == [("tell", ["Dock"])]

    match.note = "seen"
    session.commit()
    assert client.composite_events()[0].note == "seen"
    session.delete(match)
    session.commit()
    assert client.composite_events() == []
