"""A database with an alarm that is raised above 8 degrees and cleared below 6."""

from psycopg.types.json import Jsonb

from tests.sql.queries import rows
from tests.worker.stage import ORIGIN, Stage

WARM = "EVENT (T t) PER k WHERE t.c > 8 EPISODE UNTIL (T ok IF ok.c < 6)"
ALARM = f"{WARM} REPORT START, END RETURN MAX(t.c) AS top TODO raise(t.k) ON START, clear(MAX(t.c)) ON END"


def seconds(column):
    return f"extract(epoch FROM {column} - '{ORIGIN}')::float8"


class Alarms(Stage):
    """Its actions write their calls to a table, and fail while they are listed in `broken`."""

    def __init__(self, db, dsn):
        super().__init__(db, dsn)
        db.execute("""
            CREATE TABLE recorded (position serial, call jsonb);
            CREATE TABLE broken (action text);
            CREATE FUNCTION record(call jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                ASSERT call ->> 'action' NOT IN (TABLE broken);
                INSERT INTO recorded (call) VALUES (call);
            END $$;
            SELECT cepdb.configure('clock', 'events')""")
        for name in ("raise", "clear", "undo"):
            self.action(name)

    def action(self, name, **options):
        self.call(
            "define_action", name, "sql", "record", Jsonb({"on_retract": "undo"} | options if name != "undo" else {})
        )

    def read(self, readings, **attrs):
        """Store the temperature of each second, and have it detected."""
        for second, celsius in readings.items():
            self.emit("T", second, c=celsius, **attrs)
        self.settle()

    def reports(self, rule="r", view="composite_events"):
        """The phase, start and end of each."""
        return self.listed(f"phase, {seconds('started_at')}, {seconds('ended_at')}", rule, view)

    def open(self, expression=None):
        expression = expression or f"key, {seconds('started_at')}, {seconds('last_at')}"
        return rows(self.db, f"SELECT {expression} FROM cepdb.episodes ORDER BY rule, started_at, key")

    def made(self):
        """The calls that took effect, in order, as `action` or `undo phase`."""
        calls = self.recorded()
        return [f"undo {call['phase']}" if call["retracts"] else call["action"] for call in calls]

    def recorded(self):
        return [call for (call,) in rows(self.db, "SELECT call FROM recorded ORDER BY position")]

    def statuses(self):
        return rows(self.db, "SELECT action, status FROM cepdb.action_calls ORDER BY id")

    def skip_waits(self):
        self.db.execute("UPDATE cepdb._calls SET due_at = now() WHERE due_at IS NOT NULL")
        self.settle()
