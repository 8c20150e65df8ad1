"""The queries that take, make and finish action calls. None leaves state in the session, except `listen`."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from cepdb.store import session
from cepdb.store.connection import Connection as Connection
from cepdb.store.connection import printable

_OPEN_ACTIONS = """
SELECT a.canonical_name, a.name, a.kind, a.target, date_part('epoch', a.timeout), a.concurrency, a.secret_env,
       coalesce(nullif(a.options -> 'headers', 'null'), '{}'),
       date_part('epoch', greatest(first.due_at, a.held_until) - statement_timestamp())
FROM cepdb._actions a, LATERAL (SELECT least(
    (SELECT min(due_at) FROM cepdb._calls c
     WHERE c.canonical_name = a.canonical_name AND c.due_at <= coalesce(%(due_by)s::timestamptz, 'infinity')),
    (SELECT min(due_at) FROM cepdb._calls c
     WHERE c.canonical_name = a.canonical_name AND c.status = 'running' AND c.created_at <= %(due_by)s::timestamptz)
) AS due_at OFFSET 0) first
WHERE first.due_at IS NOT NULL AND (a.held_until >= coalesce(%(due_by)s::timestamptz, 'infinity')) IS NOT TRUE
"""

_END_WAITS = """
UPDATE cepdb._calls SET due_at = %(due_by)s WHERE id = ANY (ARRAY(
    SELECT c.id FROM cepdb._calls c JOIN cepdb._actions a USING (canonical_name)
    WHERE c.status = 'pending' AND c.failures = 0 AND c.due_at > %(due_by)s
      AND CASE WHEN cepdb._first_due(c) <= %(due_by)s THEN cepdb._waits_until(c) IS NULL END
      AND NOT EXISTS (SELECT FROM cepdb._calls WHERE id = c.retracts AND status IN ('pending', 'running'))
    FOR UPDATE OF c SKIP LOCKED))
"""

_TAKEN = "cepdb._take_calls(%(key)s, %(most)s, %(lease)s, coalesce(%(due_by)s::timestamptz, 'infinity'))"

# The second limit frees the call if this worker freezes. The commit need not wait for the disk: a crash that loses
# it loses the effect too, and the call is made again.
_TAKE_LOCAL = f"""
SELECT id, attempts, set_config('statement_timeout', %(timeout)s, true),
       set_config('idle_in_transaction_session_timeout', %(idle)s, true), set_config('synchronous_commit', 'off', true)
FROM {_TAKEN}
"""

_HELD = """
ARRAY(SELECT c.id FROM cepdb._calls c
      JOIN unnest(%(ids)s::bigint[], %(attempts)s::integer[]) held (id, attempts) USING (id, attempts)
      WHERE c.status = 'running' AND c.id = ANY (%(ids)s::bigint[]) FOR UPDATE OF c SKIP LOCKED)
"""


class Action(NamedTuple):
    """A defined action with open calls. Times are seconds, and `due_in` is until its first call is due."""

    key: str
    name: str
    kind: str
    target: str
    timeout: float
    concurrency: int
    secret_env: str | None
    headers: dict[str, str]
    due_in: float


class Attempt(NamedTuple):
    """One try at a call."""

    call_id: int
    number: int


class Call(NamedTuple):
    """What a leased attempt is to deliver."""

    json: str
    webhook_id: str
    timezone: str
    """The database's setting, in which a person is told times."""


class Failure(NamedTuple):
    error: str
    hold: float | None = None
    """For how many seconds the receiver wants no calls. With infinity it is gone."""


def connect(dsn: str) -> Connection:
    return session.connect(dsn, "cepdb actions")


def listen(connection: Connection) -> None:
    session.listen(connection, "cepdb_calls")


def now(connection: Connection) -> datetime:
    """The server's time."""
    moment: datetime = connection.execute("SELECT clock_timestamp()", binary=True).fetchall()[0][0]
    return moment


def open_actions(connection: Connection, due_by: datetime | None) -> list[Action]:
    """The actions with calls to make. With `due_by`: only calls due by then, or made by then and running."""
    return [Action(*row) for row in connection.execute(_OPEN_ACTIONS, {"due_by": due_by})]


def end_waits(connection: Connection, due_by: datetime) -> bool:
    """Make the calls due again that were put off behind others which are now over. Returns whether there were any.

    They are put off for a second or more, and so past `due_by`: a drain would leave them unmade.
    """
    return connection.execute(_END_WAITS, {"due_by": due_by}).rowcount > 0


def take(connection: Connection, action: Action, most: int, lease: timedelta, due_by: datetime | None) -> list[Attempt]:
    """Lease calls that are due."""
    parameters = {"key": action.key, "most": most, "lease": lease, "due_by": due_by}
    return [Attempt(*row) for row in connection.execute(f"SELECT id, attempts FROM {_TAKEN}", parameters)]


def read(connection: Connection, attempt: Attempt) -> Call:
    """One call at a time, so that one which cannot be read fails alone."""
    query = "SELECT call::text, webhook_id, cepdb._setting('timezone') FROM cepdb.action_calls WHERE id = %s"
    return Call(*connection.execute(query, [attempt.call_id]).fetchall()[0])


def take_local(connection: Connection, action: Action, lease: timedelta, due_by: datetime | None) -> Attempt | None:
    """Lock a call that is due for the current transaction, and hold that to the action's timeout."""
    limits = {"timeout": f"{action.timeout * 1000:.0f}", "idle": f"{lease.total_seconds() * 1000:.0f}"}
    parameters = {"key": action.key, "most": 1, "lease": lease, "due_by": due_by, **limits}
    row = connection.execute(_TAKE_LOCAL, parameters).fetchone()
    return Attempt(row[0], row[1]) if row else None


def make_local(connection: Connection, attempt: Attempt) -> None:
    """Make the call that `take_local` gave, and mark it done."""
    connection.execute("SELECT cepdb._make_local_call(%s)", [attempt.call_id])


def fail_local(connection: Connection, attempt: Attempt, error: str) -> None:
    """Count an attempt that was rolled back. A worker that holds the row is making the next, and is not waited for."""
    query = """
        SELECT cepdb._finish_call(id, %(attempt)s, %(error)s)
        FROM (SELECT id FROM cepdb._calls WHERE id = %(id)s AND attempts < %(attempt)s FOR UPDATE SKIP LOCKED) free"""
    with connection.transaction():
        error = printable(connection, error)
        connection.execute(query, {"id": attempt.call_id, "attempt": attempt.number, "error": error})


def finish(connection: Connection, attempt: Attempt, failure: Failure | None) -> None:
    """End a leased attempt."""
    outcome = (printable(connection, failure.error), failure.hold) if failure else (None, None)
    connection.execute("SELECT cepdb._finish_call(%s, %s, %s, %s)", [*attempt, *outcome])


def renew(connection: Connection, attempts: Sequence[Attempt], lease: timedelta) -> None:
    """Extend the leases that have not passed to another worker."""
    query = f"UPDATE cepdb._calls SET due_at = clock_timestamp() + %(lease)s WHERE id = ANY ({_HELD})"
    connection.execute(query, {**_columns(attempts), "lease": lease})


def release(connection: Connection, attempts: Sequence[Attempt]) -> None:
    """Give up leases, so that the calls are due at once."""
    query = f"UPDATE cepdb._calls SET status = 'pending', due_at = clock_timestamp() WHERE id = ANY ({_HELD})"
    connection.execute(query, _columns(attempts))


def _columns(attempts: Sequence[Attempt]) -> dict[str, list[int]]:
    return {"ids": [attempt.call_id for attempt in attempts], "attempts": [attempt.number for attempt in attempts]}
