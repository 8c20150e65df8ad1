"""New composite events as they are committed, across lost connections."""

import logging
import math
import time
from collections.abc import Generator

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from cepdb.store.link import PsycopgLink
from cepdb.store.public import api
from cepdb.store.public.records import CompositeEvent

_log = logging.getLogger("cepdb")

_PAGE = 1000
_NOTICE_A_DEAD_PEER = {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 30_000}


def follow(dsn: str, after: int, rule: str | None, timeout: float | None, poll: float) -> Generator[CompositeEvent]:
    """Ids are committed in increasing order, so the last one seen is all there is to remember."""
    dsn = make_conninfo(make_conninfo(**_NOTICE_A_DEAD_PEER), **conninfo_to_dict(dsn))  # type: ignore[arg-type]
    patience = math.inf if timeout is None else timeout
    give_up = time.monotonic() + patience
    while True:
        try:
            with psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as connection:
                link = PsycopgLink(connection)
                api.listen_for_composites(link)
                while True:
                    newest = api.last_composite_id(link)
                    page = api.composite_events(link, _PAGE, after=after, rule=rule)
                    for event in page:
                        after = event.id
                        yield event
                        give_up = time.monotonic() + patience
                    if page:
                        continue
                    after = max(after, newest)  # Other rules' matches need not be scanned again.
                    if (left := give_up - time.monotonic()) <= 0:
                        return
                    list(connection.notifies(timeout=min(poll, left), stop_after=1))
        except psycopg.OperationalError as error:
            if (left := give_up - time.monotonic()) <= 0:
                raise
            _log.warning("cannot read composite events, and will try again: %s", error)
            time.sleep(min(poll, left))
