"""CDL text to a checked, simplified rule. Start reading at `compiler.py`."""

from cepdb.cdl.compiler import compile_file, compile_rule
from cepdb.cdl.dependencies import Needs, in_dependency_order, needs
from cepdb.cdl.describe import describe
from cepdb.cdl.errors import CdlError
from cepdb.cdl.growth import growth
from cepdb.cdl.rule import Rule
from cepdb.cdl.show import show, show_rule
from cepdb.cdl.vocabulary import canonical_name

__all__ = [
    "CdlError",
    "Needs",
    "Rule",
    "canonical_name",
    "compile_file",
    "compile_rule",
    "describe",
    "growth",
    "in_dependency_order",
    "needs",
    "show",
    "show_rule",
]
