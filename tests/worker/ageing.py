"""Retention, without the wait."""

from cepdb.worker.housekeeping import Housekeeper


def expire(stage):
    """Detect what is stored, let it all grow older than the retention, and remove what can go."""
    stage.settle()
    Housekeeper(stage.dsn).run_once()
    stage.call("configure", "retention", "1 day")
    stage.db.execute("UPDATE cepdb._batches SET made_at = made_at - interval '2 days'")
    stage.db.execute("UPDATE cepdb._matches SET detected_at = detected_at - interval '2 days'")
    stage.settle()
    Housekeeper(stage.dsn).run_once()
