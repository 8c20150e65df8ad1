"""The worker: it runs batches through the engine under a lease, repairs late events, and calls actions."""

from cepdb.worker.loop import Worker, drain

__all__ = ["Worker", "drain"]
