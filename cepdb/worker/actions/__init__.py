"""Making the calls that matches leave in `cepdb.action_calls`."""

from cepdb.worker.actions.dispatcher import Dispatcher
from cepdb.worker.actions.settings import ActionSettings

__all__ = ["ActionSettings", "Dispatcher"]
