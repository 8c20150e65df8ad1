"""The workload, with all that a production database throws in beside it."""

import random
from collections import Counter
from itertools import cycle

from psycopg import ClientCursor

from tests.sql.queries import column, value
from tests.worker.stage import INSIDE, Stage, at
from tests.worker.workload import SECONDS_A_STEP, Workload

_EXPOSED = {
    "odd_place": "EVENT NEAR(ODD a, ODD b, 100 km) WITHIN 1 s RETURN DISTANCE(a, b) AS metres",
    "odd_fence": "EVENT ENTER(ODD o, ZONE z) PER k",
    "odd_sums": "EVENT NEXT(ODD a, ODD b) PER k RETURN a.v * b.v AS product, a.v / b.v AS share, a.v - b.v AS change",
    "odd_run": "EVENT (ODD o) PER k EPISODE GAP 30 s RETURN SUM(o.v) AS total, MAX(o.v) AS top, PATH(o) AS path",
    "runaway": "EVENT ORDER(F x, F y, F z) WHERE x.n + y.n + z.n < 0 WITHIN 1 h",
}
_SHAPES = [
    INSIDE,
    None,
    "POINT EMPTY",
    "POINT(NaN NaN)",
    "POINT(1e308 -1e308)",
    "POINT ZM(0.5 0.5 3 4)",
    "SRID=3857;POINT(55660 55661)",
    "LINESTRING(0.5 0.5, 0.5 0.5)",
    "POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))",
    "CIRCULARSTRING(0 0, 1 1, 2 0)",
    "GEOMETRYCOLLECTION(POINT(0 0), POLYGON EMPTY)",
    '{"type": "Polygon", "coordinates": [[[0.4, 0.2], [0.5, 0.2], [0.4, 0.2]]]}',
]
_VALUES = ["0", "7", "1e400", "1e-400", "9" * 5000, '"NaN"', '"n/a"', '"Zoë\'s 🚚"', "null", "true", "[[[]]]", "{}"]
_FUTURES = ["2038-01-19 03:14Z", "2080-01-06Z", "9999-12-31Z"]
# In turn. They come back to where they began, and `odd` is found on the search path throughout.
_DDL = [
    "CREATE PUBLICATION everything FOR ALL TABLES",
    "ALTER TABLE odd ADD twice integer GENERATED ALWAYS AS (2 * k) STORED",
    "ALTER TABLE odd SET SCHEMA elsewhere",
    "ALTER TABLE odd DROP twice",
    "ALTER TABLE all_odd ATTACH PARTITION odd DEFAULT",
    "ALTER TABLE all_odd ALTER v TYPE json",
    "ALTER TABLE all_odd DETACH PARTITION odd",
    "ALTER TABLE odd OWNER TO pg_database_owner",
    "ALTER TABLE odd ALTER v TYPE jsonb; ALTER TABLE all_odd ALTER v TYPE jsonb",
    "ALTER TABLE odd SET SCHEMA public; ALTER TABLE odd OWNER TO CURRENT_USER",
    "DROP PUBLICATION everything",
]
_ROWS_A_STEP = 6
_SHARE_WRONG = 0.04
_UNMADE = "passed_over_corrections + corrections_without_event"
_INSERT = "INSERT INTO feed VALUES (%(n)s, %(type)s, %(at)s, %(geom)s, %(k)s, %(v)s)"
_UPDATE = "UPDATE feed SET (type, at, geom, k, v) = (%(type)s, %(at)s, %(geom)s, %(k)s, %(v)s) WHERE n = %(n)s"
_DELETE = "DELETE FROM feed WHERE n = %(n)s"


def _as_row(n, kind, time, geom, attrs):
    return {"n": n, "type": kind, "at": time, "geom": geom, "k": attrs.obj["k"], "v": attrs.obj["v"]}


class Mischief(Workload):
    """Each step also alters a watched table, writes odd rows to it, and dates a healthy key's report in the future.

    The feed goes through a watched table too. Some of its rows are wrong or extra, until a later step corrects them.
    """

    def __init__(self, steps, seed=1):
        super().__init__(steps, seed)
        self._chance, self._ddl = random.Random(seed), cycle(_DDL)
        self._corrections = [[] for _ in self.steps]

    def prepare(self, db):
        super().prepare(db)
        db.execute("""
            CREATE SCHEMA elsewhere;
            SET search_path = public, elsewhere;
            CREATE TABLE odd (k integer, v jsonb, at timestamptz, geom geometry);
            CREATE TABLE all_odd (LIKE odd) PARTITION BY LIST (k);
            CREATE TABLE feed (n integer PRIMARY KEY, type text, at timestamptz, geom geometry, k integer, v integer);
            SELECT cepdb.watch('feed', type_column => 'type', time_column => 'at', corrections => 'all');
            SELECT cepdb.watch('odd', 'ODD', time_column => 'at');
            SELECT cepdb.configure('max_rule_steps', '50000')  -- It must be spent between two kills.""")
        Stage(db, None).define(**_EXPOSED)

    def store(self, db, step):
        chance, rows = self._chance, [_as_row(*event) for event in sorted(self.steps[step])]
        for position, row in enumerate(list(rows)):
            later = self._corrections[min(step + chance.randrange(4), len(self.steps) - 1)]
            wrong = row | {part: chance.choice(rows)[part] for part in chance.sample(list(row)[1:], 2)}
            if chance.random() < _SHARE_WRONG:
                rows[position] = wrong
                later.append((chance.choice([_UPDATE, _UPDATE, f"{_DELETE}; {_INSERT}"]), row))
            elif chance.random() < _SHARE_WRONG:
                rows.append(wrong | {"n": -1 - row["n"]})
                later.append((_DELETE, rows[-1]))
        with db.cursor().copy("COPY feed FROM STDIN") as copy:
            for row in rows:
                copy.write_row(list(row.values()))
        for statement, row in self._corrections[step]:
            ClientCursor(db).execute(statement, row)

    def play(self, db, step):
        super().play(db, step)
        choice, now = self._chance.choice, at(step * SECONDS_A_STEP)
        db.execute(next(self._ddl))
        for n in range(_ROWS_A_STEP):
            db.execute("INSERT INTO odd VALUES (%s, %s, %s, %s)", [n % 2, choice(_VALUES), now, choice(_SHAPES)])
        db.execute("""SELECT cepdb.emit('P', '{"k": 1}', %s, %s)""", [INSIDE, choice(_FUTURES)])
        db.execute("SELECT cepdb.emit('F', jsonb_build_object('n', n), NULL, %s) FROM generate_series(1, 20) n", [now])

    def harm(self, db):
        """Whatever the mischief did, or failed to do, against the promises."""
        steps = len(self.steps)
        found_and_expected = {
            "odd rows captured": (
                value(db, "SELECT count(*) FROM cepdb.events_between() WHERE type = 'ODD'"),
                steps * _ROWS_A_STEP,
            ),
            "future events waiting": (value(db, "SELECT future_events FROM cepdb.status"), steps),
            "stopped rules": (column(db, "SELECT name FROM cepdb.rules WHERE status <> 'active'"), ["runaway"]),
            "corrections not made": (value(db, f"SELECT {_UNMADE} FROM cepdb.status"), 0),
            "stall": (value(db, "SELECT stalled FROM cepdb.status"), None),
        }
        return [f"{name}: {found}, not {due}" for name, (found, due) in found_and_expected.items() if found != due]


def of_healthy_rules(outcome):
    return Counter({match: times for match, times in outcome.items() if match[0] not in _EXPOSED})
