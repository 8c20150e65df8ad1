"""The simplifier: every step from a rule as written to the rule that the net is built from, in order."""

from cepdb.cdl.passes.context import find_contexts
from cepdb.cdl.passes.equal_key import find_equal_key
from cepdb.cdl.passes.expand import expand_alternatives
from cepdb.cdl.passes.figures import lift_figures
from cepdb.cdl.passes.flatten import flatten
from cepdb.cdl.passes.fold import fold_constants
from cepdb.cdl.passes.merge_silence import merge_silence
from cepdb.cdl.passes.name import name_variables
from cepdb.cdl.passes.push_down import push_down_parts
from cepdb.cdl.passes.recent_key import find_recent_keys

STATEMENT_PASSES = (name_variables, flatten, merge_silence, lift_figures)
"""Statement to statement. They run before the checks, which then have fewer spellings to know."""

RULE_PASSES = (expand_alternatives, push_down_parts, fold_constants, find_recent_keys, find_contexts, find_equal_key)
"""Rule to rule. Each also gets the checked statement, because some meanings depend on WHERE as it was written."""
