"""The application's own table: where its vans are."""

from datetime import datetime

from sqlalchemy import DateTime
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class Position(Base):
    __tablename__ = "positions"

    id: Mapped[int] = mapped_column(primary_key=True)
    van: Mapped[str]
    at: Mapped[datetime] = mapped_column(DateTime(timezone=True))
    lon: Mapped[float]
    lat: Mapped[float]
