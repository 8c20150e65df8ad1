"""What the grammar allows and the language does not. Each check raises `CdlError` or returns nothing."""

from cepdb.cdl.checks.clauses import check_clauses
from cepdb.cdl.checks.computed import check_computed, check_crossing, check_since
from cepdb.cdl.checks.context import check_context
from cepdb.cdl.checks.episode import check_episode, check_gathered_values
from cepdb.cdl.checks.kinds import check_kinds
from cepdb.cdl.checks.negation import check_negations
from cepdb.cdl.checks.repetition import check_aggregates, check_repetitions
from cepdb.cdl.checks.rows import check_row_pattern, check_row_values
from cepdb.cdl.checks.size import check_expansion
from cepdb.cdl.checks.values import check_values
from cepdb.cdl.checks.variables import check_declarations, check_references

CHECKS = (
    check_expansion,
    check_declarations,
    check_row_pattern,
    check_episode,
    check_negations,
    check_repetitions,
    check_references,
    check_context,
    check_computed,
    check_values,
    check_row_values,
    check_since,
    check_crossing,
    check_gathered_values,
    check_aggregates,
    check_kinds,
    check_clauses,
)
"""In order: each may rely on those before it."""
