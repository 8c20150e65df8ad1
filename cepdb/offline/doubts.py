"""Why a run in memory may not have found what was meant."""

from collections.abc import Iterator, Sequence

from cepdb.cdl import Rule, needs
from cepdb.cdl.lacks import Stock
from cepdb.files.lookups import LookupRows
from cepdb.files.zones import Shaped
from cepdb.offline.feed import Feed
from cepdb.report import lacking


def lacks(
    rules: Sequence[Rule], feed: Feed, shaped: Sequence[Shaped], lookups: Sequence[LookupRows], has_options: bool
) -> Iterator[str]:
    types = feed.attributes_by_type({name for rule in rules for _, name in needs(rule).compared})
    columns = {lookup.name: lookup.columns for lookup in lookups}
    return lacking.lacks(rules, Stock(types, lacking.zones_of(shaped), columns, has_options=has_options))
