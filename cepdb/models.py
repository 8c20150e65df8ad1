"""SQLAlchemy models of cepdb's tables and views. They have a MetaData of their own, which is never to be created."""

from datetime import datetime
from typing import Any, ClassVar

from geoalchemy2 import Geometry, WKBElement
from geoalchemy2.shape import to_shape
from shapely.geometry.base import BaseGeometry
from sqlalchemy import BigInteger, DateTime, FetchedValue, ForeignKey, MetaData, Text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

__all__ = [
    "ActionCall",
    "Base",
    "CompositeEvent",
    "CompositePart",
    "Correction",
    "Episode",
    "Event",
    "Retraction",
    "Rule",
    "Zone",
]


class Base(DeclarativeBase):
    metadata = MetaData(schema="cepdb")
    type_annotation_map: ClassVar = {
        int: BigInteger,
        str: Text,
        datetime: DateTime(timezone=True),
        dict[str, Any]: JSONB,
        list[Any]: JSONB,
        list[int]: ARRAY(BigInteger),
    }


class _Located:
    # No SRID is declared, because it is 4326 or, on a plane, 0.
    geom: Mapped[WKBElement | None] = mapped_column(Geometry(spatial_index=False))
    attrs: Mapped[dict[str, Any]] = mapped_column(server_default=FetchedValue())

    @property
    def shape(self) -> BaseGeometry | None:
        """`geom` as a Shapely geometry."""
        return None if self.geom is None else to_shape(self.geom)


class _Found(_Located):
    id: Mapped[int] = mapped_column(primary_key=True)
    rule: Mapped[str]
    rule_version: Mapped[int]
    started_at: Mapped[datetime]
    ended_at: Mapped[datetime]
    detected_at: Mapped[datetime]
    event_ids: Mapped[list[int]]
    acknowledged_at: Mapped[datetime | None]
    note: Mapped[str | None]
    zone: Mapped[str | None]
    phase: Mapped[str | None]
    episode: Mapped[str | None]
    revised_at: Mapped[datetime | None]


class Event(_Located, Base):
    """A primitive event."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    type: Mapped[str]
    occurred_at: Mapped[datetime] = mapped_column(server_default=FetchedValue())
    late: Mapped[bool] = mapped_column(server_default=FetchedValue())
    dedup_key: Mapped[str | None]


class Correction(_Located, Base):
    """An event as it was before it was amended or withdrawn."""

    __tablename__ = "corrections"

    event_id: Mapped[int] = mapped_column(primary_key=True)
    corrected_at: Mapped[datetime] = mapped_column(primary_key=True)
    change: Mapped[str]
    type: Mapped[str]
    occurred_at: Mapped[datetime]


class CompositePart(Base):
    """The event, and the zone, that a variable of a match is bound to."""

    __tablename__ = "composite_parts"

    composite_id: Mapped[int] = mapped_column(ForeignKey("composite_events.id"), primary_key=True)
    variable: Mapped[str | None] = mapped_column(primary_key=True)
    event_id: Mapped[int | None] = mapped_column(ForeignKey("events.id"), primary_key=True)
    zone: Mapped[str | None] = mapped_column(primary_key=True)

    event: Mapped[Event | None] = relationship(viewonly=True)


class ActionCall(Base):
    """A call that a match made to an action."""

    __tablename__ = "action_calls"

    id: Mapped[int] = mapped_column(primary_key=True)
    composite_id: Mapped[int] = mapped_column(ForeignKey("composite_events.id"))
    action: Mapped[str]
    arguments: Mapped[list[Any]]
    status: Mapped[str]
    attempts: Mapped[int]
    last_error: Mapped[str | None]
    phase: Mapped[str | None]
    episode: Mapped[str | None]
    reminder: Mapped[int]


class CompositeEvent(_Found, Base):
    """A match that holds. `acknowledged_at` and `note` may be changed, and the row may be deleted."""

    __tablename__ = "composite_events"

    parts: Mapped[list[CompositePart]] = relationship(viewonly=True, order_by=CompositePart.event_id)
    calls: Mapped[list[ActionCall]] = relationship(viewonly=True, order_by=ActionCall.id)
    events: Mapped[list[Event]] = relationship(
        secondary=CompositePart.__table__, viewonly=True, order_by=(Event.occurred_at, Event.id)
    )


class Retraction(_Found, Base):
    """A match that proved to be wrong."""

    __tablename__ = "retractions"

    retracted_at: Mapped[datetime]
    cause: Mapped[str | None]
    cause_event_ids: Mapped[list[int]]


class Episode(_Located, Base):
    """An episode that is open, and counts."""

    __tablename__ = "episodes"

    rule: Mapped[str]
    episode: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[Any] = mapped_column(JSONB, nullable=True)
    zone: Mapped[str | None]
    started_at: Mapped[datetime]
    last_at: Mapped[datetime]


class Rule(Base):
    """A rule's newest version."""

    __tablename__ = "rules"

    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int]
    source: Mapped[str]
    status: Mapped[str]
    error: Mapped[str | None]


class Zone(_Located, Base):
    """A zone as it is today."""

    __tablename__ = "zones"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
