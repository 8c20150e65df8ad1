"""A seeded feed through rules of every kind, whose outcome does not depend on how it is cut into batches."""

import random
from collections import Counter

import psycopg
from psycopg.types.json import Jsonb

from cepdb.worker import drain
from tests.sql.queries import rows
from tests.worker.stage import INSIDE, JUST_OUTSIDE, OUTSIDE, SQUARE, Stage, at

RULES = {
    "pair": "EVENT ORDER(A a, B b) WHERE a.v < b.v PER k WITHIN 20 s",
    "recent": "EVENT (A a) && (C c) PER k WITHIN 1 min POLICY RECENT",
    "queue": "EVENT ORDER(A a, B b) PER k WITHIN 2 min POLICY CHRONICLE",
    "continuous": "EVENT ORDER(B b, C c) PER k WITHIN 30 s POLICY CONTINUOUS",
    "cumulative": "EVENT ORDER(C c, A a) PER k WITHIN 30 s POLICY CUMULATIVE",
    "successive": "EVENT NEXT(A a, A b) WHERE a.v = b.v PER k",
    "unchecked": "EVENT ORDER(A a, !(B b), C c) PER k WITHIN 30 s",
    "unanswered": "EVENT ORDER(A a, !(B b)) PER k WITHIN 15 s",
    "dark": "EVENT !(P p) PER k WITHIN 25 s",
    "burst": "EVENT (C c){3} PER k WITHIN 1 min POLICY CHRONICLE RETURN SUM(c.v) AS total",
    "calm": "EVENT B b PER k QUIET 40 s",
    "meeting": "EVENT NEAR(P p, P q, 1 km) WHERE p.k <> q.k WITHIN 1 s",
    "visit": "EVENT ORDER(ENTER(P p, ZONE z), EXIT(P q, ZONE z, 500 m)) PER k POLICY RECENT",
    "overstay": "EVENT DWELL(P p, ZONE z, 20 s) PER k",
    "composed": "EVENT ORDER(UNANSWERED u, OVERSTAY o) PER k WITHIN 1 min",
    "alarm": "EVENT (A a) PER k WHERE a.v > 0 EPISODE UNTIL (B b IF b.v = 0) GAP 40 s ONCE COUNT() >= 2 "
    "REPORT START, END RETURN SUM(a.v) AS total",
    "stay": "EVENT INSIDE(P p, ZONE z) PER k EPISODE UNTIL (P q IF NOT INSIDE(q, z)) GAP 20 s RETURN COUNT() AS pings",
    "tally": "EVENT (C c) PER k EPISODE BY c.v EVERY 30 s RETURN COUNT_DISTINCT(c.k) AS keys",
    "flapping": "EVENT (ALARM a) PER k WHERE PHASE(a) = 'start' EPISODE GAP 1 min RETURN COUNT() AS alarms",
}
SHAPES = [SQUARE, "POLYGON((0 0, 1.1 0, 1.1 1, 0 1, 0 0))"]
EVENTS_A_STEP = 40
_SECONDS_APART = 0.5
SECONDS_A_STEP = EVENTS_A_STEP * _SECONDS_APART


class Workload:
    """Each step stores some events. A few were held back from earlier steps, and so are late."""

    def __init__(self, steps, seed=1, late=0.03):
        chance = random.Random(seed)
        self.steps = [[] for _ in range(steps)]
        self.end = steps * SECONDS_A_STEP + 3600
        for n in range(steps * EVENTS_A_STEP):
            kind = chance.choice("ABCPP")
            geom = chance.choice([INSIDE, INSIDE, JUST_OUTSIDE, OUTSIDE]) if kind == "P" else None
            attrs = {"n": n, "k": chance.randrange(6), "v": chance.randrange(4)}
            delay = chance.randint(1, 5) if chance.random() < late else 0
            step = min(n // EVENTS_A_STEP + delay, steps - 1)
            self.steps[step].append((n, kind, at(n * _SECONDS_APART), geom, Jsonb(attrs)))

    def prepare(self, db, rules=RULES):
        stage = Stage(db, None)
        db.execute("""
            CREATE TABLE effects (composite_id bigint, position serial);
            CREATE FUNCTION take_effect(call jsonb) RETURNS void LANGUAGE sql
            AS $$ INSERT INTO public.effects VALUES ((call ->> 'composite_id')::bigint) $$""")
        stage.call("configure", "clock", "events")
        stage.call("define_action", "act", "sql", "take_effect")
        stage.call("define_zone", "z", SQUARE)
        stage.define(**{name: f"{text} TODO act" for name, text in rules.items()})

    def redefine(self, db, step):
        """Now and then a zone changes shape, and a rule gets a version that means the same."""
        if step % 7 == 3:
            Stage(db, None).call("define_zone", "z", SHAPES[(step // 7 + 1) % 2])
        if step % 5 == 4:
            Stage(db, None).define(pair=f"{RULES['pair']} TODO act -- since step {step}")

    def store(self, db, step):
        with db.cursor().copy("COPY cepdb.events (type, occurred_at, geom, attrs) FROM STDIN") as copy:
            for _, *row in sorted(self.steps[step]):
                copy.write_row(row)

    def play(self, db, *steps):
        for step in steps:
            self.redefine(db, step)
            self.store(db, step)

    def finish(self, db):
        """Decide every deadline, and wait for the running workers to detect it all."""
        db.execute("SELECT cepdb.advance(%s)", [at(self.end)])
        db.execute("CALL cepdb.wait('2 min')")

    def undisturbed(self, dsn, redefining=True):
        """The outcome when one worker finds everything already stored, so that no event is late."""
        with psycopg.connect(dsn, autocommit=True) as db:
            self.prepare(db)
            for step in range(len(self.steps)):
                (self.play if redefining else self.store)(db, step)
            db.execute("SELECT cepdb.advance(%s)", [at(self.end)])
            drain(dsn)
            return outcome(db)


def calls_are_made(db):
    return not rows(db, "SELECT 1 FROM cepdb.action_calls WHERE status IN ('pending', 'running') LIMIT 1")


def outcome(db):
    """Each match, without ids, and how often its action took effect. Then each effect that should not be."""
    matches = """
        SELECT rule, ended_at::text, attrs::text,
               ARRAY(SELECT e.attrs ->> 'n' FROM unnest(event_ids) WITH ORDINALITY part (id, position)
                     JOIN cepdb.events e USING (id) ORDER BY position)::text,
               coalesce(times, 0) + (  -- A start that is moved after its end took effect rightly has none.
                   SELECT count(*) FROM cepdb.action_calls c
                   WHERE composite_id = m.id AND phase = 'start' AND status = 'cancelled' AND episode IN (
                       SELECT episode FROM cepdb.action_calls WHERE phase = 'end' AND status = 'done'))
        FROM cepdb.composite_events m
        LEFT JOIN (SELECT composite_id AS id, count(*) AS times FROM effects GROUP BY 1) counted USING (id)"""
    # A match that a late event withdrew may have had its effect, once.
    strays = """
        SELECT 'stray effect', composite_id FROM (
            SELECT composite_id FROM effects EXCEPT ALL SELECT id FROM cepdb.retractions) standing
        WHERE NOT EXISTS (SELECT FROM cepdb.composite_events WHERE id = composite_id)"""
    disorder = """
        SELECT 'start after its end', max(composite_id)
        FROM effects JOIN cepdb.composite_events ON id = composite_id GROUP BY episode
        HAVING max(position) FILTER (WHERE phase = 'start') > min(position) FILTER (WHERE phase = 'end')"""
    return Counter(rows(db, matches) + rows(db, strays) + rows(db, disorder))


def differences(found, expected):
    return {"lost": sorted(expected - found), "extra": sorted(found - expected)}


NO_DIFFERENCES = {"lost": [], "extra": []}
