"""One feed in several deliveries, with half matches, tracks, deadlines, late events and changes of rules between."""

from tests.shards.team import wait

RULES = {
    "unchecked": "EVENT ORDER(IN-GATE x, !(CHECK y), OUT-GATE z) PER tag WITHIN 10 min",
    "overdue": "EVENT ORDER(IN-GATE x, !(OUT-GATE y)) PER tag WITHIN 3 min",
    "quiet": "EVENT !(PING p) PER tag WITHIN 4 min",
    "entered": "EVENT ENTER(PING p, ZONE z) PER tag",
    "stayed": "EVENT DWELL(PING p, ZONE z, 1 min) PER tag",
    "unkeyed": "EVENT ORDER(ALARM a, ALARM b) WITHIN 20 s POLICY CHRONICLE",
}
CHANGES = {
    2: ("twice", "EVENT ORDER(unchecked a, unchecked b) PER tag WITHIN 30 min POLICY RECENT"),
    3: ("stayed", "EVENT DWELL(PING p, ZONE z, 2 min) PER tag"),
    4: ("pairs", "EVENT ORDER(overdue a, ALARM b) WITHIN 5 s"),  # Its family can no longer be split.
}
DELIVERIES = 6
_SIZE = 600

# Each delivery holds back one event in fifty for the next. An event's number decides all about it.
_DELIVER = """
    SELECT count(cepdb.emit(
        (ARRAY['IN-GATE', 'OUT-GATE', 'CHECK', 'PING', 'PING', 'PING', 'ALARM'])[1 + mod(dice / 100, 7)],
        jsonb_build_object('n', n, 'tag', mod(dice, 30)),
        ST_SetSRID(ST_MakePoint(mod(dice / 1000, 4) - 0.5, 0.5), 4326),
        timestamptz '2024-01-01Z' + n * interval '1 s'))
    FROM generate_series(0, %(total)s - 1) n, LATERAL (SELECT hashint4(n) & 1073741823 AS dice) rolled
    WHERE least(n / %(size)s + (mod(n, 50) = 49)::int, %(last)s) = %(delivery)s
"""


def begin(db):
    db.execute("SELECT cepdb.configure('clock', 'events')")
    db.execute("SELECT cepdb.define_zone('yard', ST_MakeEnvelope(0, 0, 2, 1, 4326))")
    for name, rule in RULES.items():
        db.execute("SELECT cepdb.define_rule(%s, %s)", (name, rule))


def tell(db, after_delivery=lambda delivery: None):
    """Store everything, and return the results. Workers must be running, or `after_delivery` must drain."""
    begin(db)
    for delivery in range(DELIVERIES):
        if delivery in CHANGES:
            wait(db)  # What a new version sees depends on the clock at which it is defined.
            db.execute("SELECT cepdb.define_rule(%s, %s)", CHANGES[delivery])
        sizes = {"total": DELIVERIES * _SIZE, "size": _SIZE, "last": DELIVERIES - 1}
        with db.transaction():
            db.execute(_DELIVER, {**sizes, "delivery": delivery})
            if delivery == DELIVERIES - 1:
                db.execute("SELECT cepdb.advance('2024-01-02Z')")
        after_delivery(delivery)
    wait(db)
    return results(db)


def results(db):
    query = """
        SELECT rule, rule_version, started_at, ended_at, c.attrs::text,
               ARRAY(SELECT e.attrs ->> 'n' FROM unnest(event_ids) WITH ORDINALITY u (id, k)
                     JOIN cepdb.events e USING (id) ORDER BY k)
        FROM cepdb.composite_events c"""
    return sorted(db.execute(query))
