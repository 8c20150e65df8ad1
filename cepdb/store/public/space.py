"""Which space a database is in."""

from cepdb.store.link import Link


def is_plane(link: Link) -> bool:
    return link.send("SELECT cepdb._srid() = 0").rows == [(True,)]
