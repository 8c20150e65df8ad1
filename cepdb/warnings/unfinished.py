"""What is still open when the clock of a run stops. Each sentence names the caller's own options for it."""

from collections.abc import Iterator, Mapping, Sequence

from cepdb.cdl import Rule
from cepdb.engine.model.values import to_datetime
from cepdb.report.formats import short_time


def open_deadlines(dues: Mapping[str, Sequence[int]], until_option: str) -> Iterator[str]:
    """A sentence for each rule that still waits out absences."""
    for name, times in sorted(dues.items()):
        first, last = to_datetime(min(times)), to_datetime(max(times))
        due = short_time(first) if first == last else f"from {short_time(first)} to {short_time(last)}"
        deadlines = "1 deadline" if len(times) == 1 else f"{len(times):,} deadlines"
        option = until_option if until_option.endswith("=") else f"{until_option} "
        advice = f"To run the clock on, use {option}{last.isoformat()}"
        yield f"rule {name} has {deadlines} left open, due {due} UTC. {advice}"


def undecided_matches(rules: Sequence[Rule], counts: Mapping[str, int], until_option: str) -> Iterator[str]:
    """A sentence for each rule whose PATTERN has matches that wait for a row which never came."""
    for rule in rules:
        if rule.row_pattern and (count := counts.get(rule.name)):
            is_timed = rule.row_pattern.gap is not None or rule.within is not None
            matches, them = (f"{count:,} matches", "them") if count > 1 else ("1 match", "it")
            advice = f"{'' if is_timed else 'add GAP or WITHIN, and '}run the clock on with {until_option}"
            yield f"rule {rule.name} has {matches} left undecided, waiting for a later row. To decide {them}, {advice}"


def open_episodes(
    rules: Sequence[Rule], counts: Mapping[str, int], until_option: str, listing_option: str | None
) -> Iterator[str]:
    """A sentence for each rule with open episodes whose ends it would report."""
    for rule in rules:
        if rule.episode and "end" in rule.episode.phases and (count := counts.get(rule.name)):
            sentence = f"rule {rule.name} has {count:,} {'episodes' if count > 1 else 'episode'} still open."
            if listing_option:
                sentence += f" To list {'them' if count > 1 else 'it'}, use {listing_option}."
            if rule.episode.gap or rule.episode.every:
                sentence += f" To run the clock on, use {until_option}."
            yield sentence
