"""The queries whose answers are recorded. They read only public views, and the story's own table `effects`."""

from tests.released.record.feed import at
from tests.released.record.story import SAVED_HOUR

_MATCH = """id, rule, rule_version, started_at, ended_at, detected_at, geom, attrs, event_ids, acknowledged_at, note,
    zones, phase, episode, revised_at"""

STORED = {
    "events": "SELECT id, type, occurred_at, late, backfilled, geom, attrs, op, dedup_key FROM cepdb.events",
    "matches": f"SELECT {_MATCH} FROM cepdb.composite_events",
    "parts": "SELECT composite_id, variable, event_id, zone FROM cepdb.composite_parts",
    "retractions": f"SELECT {_MATCH}, retracted_at FROM cepdb.retractions",
    "changes": "SELECT position, change, id FROM cepdb.changes",
    "episodes": "SELECT rule, episode, key, zone, started_at, last_at, geom, attrs FROM cepdb.episodes",
    "set aside": "SELECT id, kind, rule, event_ids, subject, error, set_aside_at FROM cepdb.set_aside",
    "lookups": "SELECT name, source, key_column, columns FROM cepdb.lookups",
    "lookup rows": "SELECT lookup, key, attrs, shapes FROM cepdb.lookup_rows",
    "shards": "SELECT shard FROM cepdb.shards",
    "calls": """
        SELECT id, composite_id, action, arguments, status, attempts, last_error, created_at, due_at, finished_at,
               retracts, webhook_id, phase, episode
        FROM cepdb.action_calls""",
    "rules": "SELECT name, version, source, status, error, since, timezone, defined_at FROM cepdb.rule_versions",
    "zones": "SELECT id, name, geom, attrs FROM cepdb.zones",
    "actions": "SELECT name, kind, target, options FROM cepdb.actions",
    "watches": "SELECT source, type, stale FROM cepdb.watches",
    "settings": "SELECT name, value FROM cepdb.settings WHERE name IN ('clock', 'lateness', 'max_rule_matches')",
    "tokens": "SELECT place, rules, key, event_id, occurred_at, geom, attrs, zone FROM cepdb.tokens",
    "deadlines": "SELECT rule, key, due_at FROM cepdb.deadlines",
    "status": "SELECT backlog, clock, late_events, bad_rows, failed_rules, failed_calls FROM cepdb.status",
}
"""What the dump holds."""

# Events go by their attribute `n`, and matches by their content, since a later release may draw other ids.
_MATCHES = """
    SELECT rule, rule_version, phase, started_at, ended_at, ST_AsText(geom), m.attrs, acknowledged_at, note,
           ARRAY(SELECT e.attrs -> 'n' FROM unnest(event_ids) WITH ORDINALITY listed (id, position)
                 JOIN cepdb.events e USING (id) ORDER BY position), parts
    FROM cepdb.composite_events m LEFT JOIN (
        SELECT composite_id AS id, array_agg(part ORDER BY part COLLATE "C") AS parts
        FROM cepdb.composite_parts p LEFT JOIN cepdb.events e ON e.id = p.event_id,
             concat_ws(':', variable, e.attrs ->> 'n', zone) part
        GROUP BY composite_id) bound USING (id)"""

EPISODES = {
    "open episodes": "SELECT rule, key, zone, started_at, last_at, ST_AsText(geom), attrs FROM cepdb.episodes",
    "reports of one episode": """
        SELECT rule, array_agg(ended_at ORDER BY ended_at) FROM cepdb.composite_events
        WHERE episode IS NOT NULL GROUP BY rule, episode""",
}

RESUMED = {
    "matches": f"{_MATCHES} WHERE ended_at >= {at(SAVED_HOUR)}",
    "open episodes": EPISODES["open episodes"],
}
"""What the saved half matches led to."""

# The first two were defined after some late events had happened, and the review deletes matches of the third.
IN_ANY_ORDER = {
    "matches": f"""
        SELECT rule, rule_version, phase, started_at, ended_at, st_astext, attrs, parts FROM ({_MATCHES}) m
        WHERE rule NOT IN ('pending', 'newcomer', 'successive')""",
    **EPISODES,
}
"""What must not depend on the order in which events arrive."""

ENDED = {
    "matches": _MATCHES,
    **EPISODES,
    "set aside": "SELECT kind, rule FROM cepdb.set_aside",
    "events": "SELECT type, occurred_at, late, ST_AsText(geom), attrs, op, dedup_key FROM cepdb.events",
    # Whether a match that proves wrong calls its action first is a matter of timing. If so, the call is taken back.
    "calls that stand": """
        SELECT action, rule, ended_at, arguments FROM effects made
        WHERE retracts IS NULL AND NOT EXISTS (SELECT FROM effects WHERE retracts = made.call_id)""",
    "calls made twice": "SELECT call_id FROM effects GROUP BY call_id HAVING count(*) > 1",
    "calls not made": """
        SELECT action, arguments, status FROM cepdb.action_calls WHERE status NOT IN ('done', 'cancelled')""",
    "rules": "SELECT name, version, status FROM cepdb.rule_versions",
    "zones": "SELECT name, ST_AsText(geom), attrs FROM cepdb.zones",
}
"""The outcome of the whole story."""


def kept(last_match, last_call):
    """What has become of the matches and calls up to these ids."""
    columns = "id, rule, ended_at, detected_at, event_ids, acknowledged_at, note, phase, episode"
    return {
        "matches": f"SELECT {columns} FROM cepdb.composite_events WHERE id <= {last_match}",
        "retractions": f"SELECT {columns} FROM cepdb.retractions WHERE id <= {last_match}",
        "calls": f"""
            SELECT id, composite_id, action, status, (SELECT count(*) FROM effects WHERE call_id = id)
            FROM cepdb.action_calls WHERE id <= {last_call}""",
    }
