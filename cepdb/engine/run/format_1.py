"""Pages of format 1, whose shelves had no JSON of their own. It rode on tokens, which were made up if need be."""

from cepdb.engine.model.values import Key
from cepdb.engine.operator import Operator, Saved
from cepdb.engine.operators.place import Place
from cepdb.net import Json

_TIME, _ATTRS, _NOTE = 0, 4, 8


def key(holder: Operator, old: Key, saved: Saved) -> Key:
    """A key made from equalities told the spellings of one time, or of one boolean, apart."""
    return holder.select.key_of(saved.tokens[0]) if isinstance(holder, Place) and saved.tokens else old


def shelf(kind: str, old: Json) -> Json:
    """A shelf of one kind of node, as it is written now."""
    key, life, tokens, deadlines = old
    own = None
    if kind == "report":
        own, tokens = [[token[_ATTRS]["key"], token[_TIME]] for token in tokens], []
    elif kind in ("track", "silence"):
        own, tokens = tokens[0][_NOTE], [[*token[:_NOTE], None, *token[_NOTE + 1 :]] for token in tokens]
    if kind == "silence" and own:
        since, due, shapes = own
        own, tokens = [since, due, [[join, list(range(size))] for join, size in shapes]], tokens if shapes else []
    return key, life, tokens, deadlines, own
