"""Which sieve a family's operators allow."""

from cepdb.engine.model.values import FOREVER
from cepdb.engine.operators.select import Select
from cepdb.engine.sieves.runs import RunSieve
from cepdb.engine.sieves.sieve import Rules, Sieve
from cepdb.engine.sieves.windows import MOST_SELECTS, WindowSieve
from cepdb.net.model import spelling
from cepdb.net.specs import KeySpec
from cepdb.space import Space


def sieve_for(
    rules: Rules, by_key: bool, key: KeySpec | None, window: int, space: Space, between_snapshots: int
) -> Sieve | None:
    """The one that holds back most. Only where keys never meet, `by_key`, can one key be owed what another has had."""
    entries, keyspace = rules.entries(), rules.keyspace
    sifted = [taker for takers in entries.values() if all(taker.sifts for taker in takers) for taker in takers]
    if by_key and not keyspace.is_stateless:
        if 0 < window < FOREVER and _hold_only_a_window(rules):
            return WindowSieve(rules, window, space)
        # A key that is made of equalities is read from other attributes in each type.
        if any(taker.absorbs for taker in sifted) and (key is None or key["per"]):
            return RunSieve(rules, key, between_snapshots if keyspace.on_snapshot_due else FOREVER)
    return Sieve(rules) if any(taker.turns_away for taker in sifted) else None


def _hold_only_a_window(rules: Rules) -> bool:
    """Whether stored events are all that their joins hold. A snapshot would need those in their places."""
    entries = rules.entries()
    if rules.keyspace.on_snapshot_due or any(source.inputs for source in entries):
        return False
    selects = [taker for takers in entries.values() for taker in takers if isinstance(taker, Select)]
    keys = {(s.source, spelling(s.key), s.time if s.key and not s.key["per"] else None) for s in selects}
    is_windowed = all(operator.is_windowed for operator in rules.operators)
    return is_windowed and len(keys) == len(entries) and len(selects) <= MOST_SELECTS
