"""The transition that gathers a rule's matches into episodes, and reports those."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, cast

from msgspec.structs import replace

from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.model.faults import blame
from cepdb.engine.model.match import Match
from cepdb.engine.model.moment import Step
from cepdb.engine.model.tokens import NOTHING, Binding, Token
from cepdb.engine.model.values import FOREVER, Key, exact_key
from cepdb.engine.operator import Builder, Open, Operator, Reach, Saved
from cepdb.engine.operators.arcs import Turn
from cepdb.engine.operators.episode.episode import Episode, EpisodeEvaluator, OpenEpisodes, digest
from cepdb.engine.operators.episode.periods import Periods
from cepdb.engine.operators.episode.until import Until, needs_leaving
from cepdb.engine.operators.locate import Locate
from cepdb.engine.operators.output import Output
from cepdb.engine.operators.policy import Policy
from cepdb.engine.operators.select import Select
from cepdb.engine.state.partition import WHOLE, Partition
from cepdb.net import Node
from cepdb.net.finals import gathered
from cepdb.net.graph import Graph
from cepdb.net.specs import EpisodeSpec, OutputSpec


class Episodes(Output):
    holds = begins = True
    evaluator: EpisodeEvaluator

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: EpisodeSpec = node.spec
        version, evaluator, of_one_match = self.version, self.evaluator, build.evaluator(spec["timezone"])
        self._spec, self._rank = spec, build.rank(node) + 1
        self._crosses = self.reach.crosses_keys
        if self._crosses:
            self.keyspace = build.keyspaces[WHOLE]
        self._by = list(map(of_one_match.value, spec["by"] or ()))
        self._gap = evaluator.length(spec["gap"]) if spec["gap"] else None
        self._once = evaluator.counted(spec["once"]) if spec["once"] else None
        self._having = evaluator.counted(spec["having"]) if spec["having"] else None
        self._lasting = spec["lasting"] or 0
        self._until: Until | None = None
        if spec["ending"]:
            sides = [spec["until"], *spec.get("or_until", ())]
            self._until = Until(sides, self.width, evaluator, self._crosses)
            for side, place in enumerate(build.inputs(node)[-len(sides) :]):
                self._endings: Select = place.select
                # If each event that it takes may also end an episode, no key is ever calm, and a sieve would only cost.
                absorbs = not sides[1:] and self._sole_select() is not self._endings
                gate = None if self._crosses else self
                self._endings.outgoing.add(Turn.END, partial(self._end_by, side), gate, absorbs)
            self._ends_outside = self._is_stay() and needs_leaving(spec["until"])
        # Versions that gather the same values under the same key pass their episodes on at the takeover.
        self._is_successor, self._has_successor = (
            final in build.graph.nodes and build.graph.nodes[final].spec.get("gathers") == spec["gathers"]
            for final in (version.previous and version.previous.final, version.following)
        )
        # With `since` it may be given none. It then finds those under way by itself, and reports from that time.
        self.needs_history = bool(version.previous and version.previous.is_reread and not self._is_successor)
        self._is_plain = not (version.after or version.until or version.pauses)
        self._ends_all_at = FOREVER if self._has_successor and not version.is_reread else version.ends_at
        self._awaits_end = abs(self._ends_all_at) < FOREVER

    @classmethod
    def reach_of(cls, node: Node, graph: Graph) -> Reach:
        return Reach(is_unbounded=True, crosses_keys=not node.spec["within_key"])

    def evaluator_for(self, spec: OutputSpec, build: Builder) -> Evaluator:
        own, of_one_match = cast("EpisodeSpec", spec), build.evaluator(spec["timezone"])
        self._periods = Periods(own["every"], of_one_match.time.zone) if own["every"] else None
        evaluator = EpisodeEvaluator(of_one_match, lambda at: self._periods.around(at)[0] if self._periods else at)
        values = [own["gap"], own["once"], own["having"], own.get("shape"), *own["until"]]
        values += [test for side in own.get("or_until", ()) for test in side]
        values += [value for _, value in own["returns"]]
        values += [argument for _, arguments in own["actions"] for argument in arguments]
        evaluator.gather([found for value in values if value for found in gathered(value)])
        return evaluator

    def can_absorb(self, spec: OutputSpec, build: Builder) -> bool:
        own = cast("EpisodeSpec", spec)
        if own["by"] or "or_until" in own or self.evaluator.gathering or (own["gap"] and own["gap"][0] != "const"):
            return False
        if not own["ending"]:
            return True
        # What is made of a report comes after it, and may end the episode that the report has just joined.
        source = cast("Any", self.inputs[-1]).select.source
        return source is source.of_type and source.name not in build.depths

    def take(
        self, partition: Partition, events: list[Token], binding: Binding, spent: Sequence[Token], started: int
    ) -> None:
        """Gather a match: it joins its key's open episode, or opens one."""
        if self.moment.muted and self.version.id in self.moment.muted:
            return
        if spent and self.successors:
            self.tell_successors(events, spent)
        try:
            if self._is_plain or self._gathers(events):
                self._gather(partition, events, binding, started)
        except Exception as error:
            blame(error, self.versions)
            raise

    def begin(self, earliest: int | None) -> None:
        """A version that is dropped, or replaced by one that cannot keep its episodes, ends them."""
        if self._awaits_end:
            self._awaits_end = False
            self.moment.timers.add(self, self._ends_all_at, self._rank, 1, self._end_all, None)

    def advance(self) -> None:
        """The `events` clock stays just short of the last event. With a successor, it waits for that instant."""
        if self._ends_all_at == self.moment.clock + 1 and not self._has_successor:
            self.moment.timers.add(self, self.moment.clock, self._rank, 1, self._end_all, None)

    def count(self, partition: Partition) -> int:
        return len(partition[self].episodes)

    def calm_until(self, partition: Partition, source: Operator, token: Token) -> int:
        if "or_until" in self._spec:
            return -FOREVER
        endings, until = self._endings if self._until else None, FOREVER
        is_tried = (
            endings and endings.source.of_type is source and (endings.source is not source or endings.passes(token))
        )
        for episode in partition[self].episodes.values():
            is_joined = _has_joined(episode, token)
            if is_tried and not (is_joined and self._ends_outside):
                return -FOREVER
            if is_joined:
                if self._once and not episode.counts:
                    return -FOREVER
                if not episode.counts:
                    until = min(until, episode.started + self._lasting - 1)
            until = min(until, episode.due)
        return until

    def repeat(self, partition: Partition, token: Token, count: int) -> None:
        for episode in partition[self].episodes.values():
            if _has_joined(episode, token):
                episode.count += count

    def _is_stay(self) -> bool:
        """Whether each of its matches is one event inside one zone."""
        if self.width != 2 or not (select := self._sole_select()):
            return False
        return any(isinstance(op, Locate) and op.relation == "INSIDE" for op in select.source.inputs)

    def _sole_select(self) -> Select | None:
        """That of its pattern, if each of its matches is one event."""
        joins = [join for decider in self._deciders for join in decider.joins]
        is_lone = len(joins) == 1 and joins[0].is_lone and isinstance(self._deciders[0], Policy)
        return joins[0].places[0].select if is_lone else None

    def save(self, partition: Partition) -> Iterator[Saved]:
        for episode in partition[self].episodes.values():
            yield Saved(*self.evaluator.pack(episode), draws_from=episode.started)

    def load(self, partition: Partition, saved: Saved) -> None:
        state = partition.setdefault(self, OpenEpisodes())
        episode = self.evaluator.unpack(saved.tokens, saved.data)
        if self._until and episode.key in state.episodes:
            self._until.remove(state, state.episodes[episode.key])
        state.episodes[episode.key] = episode
        if self._until and self._until.is_indexed:
            self._until.file(state, episode, _whole(episode))
        self._wait(partition, episode)

    def show(self, partition: Partition) -> Iterator[Open]:
        for episode in partition[self].episodes.values():
            if self.is_hidden or not episode.counts:
                continue
            events, present = episode.events(NOTHING), self.moment.event
            self.moment.event = events[-1] if events else present
            match = self._match(partition.key, episode, events, _whole(episode))
            self.moment.event = present
            match.version, match.ended, match.phase = self.version.id, episode.last_at, "open"
            by: Any = episode.key
            zone = next((zone for _, _, zone in self.parts(episode.latest) if zone is not None), None)
            yield Open((by[0] if len(by) == 1 else by) if self._by else partition.key, zone, match)

    def steps_left(self, partition: Partition, clock: int) -> Iterator[Step]:
        for episode in partition[self].episodes.values():
            yield Step(clock, episode.per, "open", self.node, (*episode.events(NOTHING),), episode)

    # Changing the rule

    def take_over(self, source: Operator, keys: Collection[Key], time: int) -> None:
        if self._gathers_like(source) and time == self.version.takes_over_at:
            self.copy(source, keys, time)
            for partition in filter(None, map(self.keyspace.get, keys)):
                for episode in partition[self].episodes.values() if self in partition else []:
                    self._set_deadline(partition, episode, _whole(episode), not_before=time + 1)
            if self._ends_all_at <= time:  # It was replaced or dropped at once.
                self._end_all(None)

    def _gathers_like(self, other: Operator) -> bool:
        return isinstance(other, Episodes) and other._spec["gathers"] == self._spec["gathers"]

    def _adopt(self, source: Episodes, key: Key, old: Episode) -> bool:
        """With `since` it has worked out its own episodes. One that the version before has open goes on as that one."""
        if source.keyspace.name != self.keyspace.name:
            return False
        partition = self.keyspace.partition(key, old.opened)
        episode = partition[self].episodes.get(old.key) if self in partition else None
        if episode is None and not self._gathers_like(source):
            return False
        self.keyspace.touch(partition, self.moment.time)
        if episode is None:
            self.load(partition, Saved(*source.evaluator.pack(old)))
        elif old.counts:
            names = [episode.name(self.name, key)] if episode.is_owed_end else []
            episode.names = (*dict.fromkeys([*names, *old.names, old.name(self.name, key)]),)
            episode.counts, episode.is_owed_end = True, episode.is_owed_end or old.is_owed_end
        return True

    def _end_all(self, _: None) -> None:
        if self.version.id in self.moment.muted:
            return
        time = self.moment.time = self._ends_all_at
        heirs = [final for final in self.successors[:1] if isinstance(final, Episodes) and self.version.is_reread]
        self.keyspace.watermark = max(self.keyspace.watermark, time - 1)  # An earlier event would open one too late.
        for partition in list(self.keyspace.values()):
            if partition.seen == FOREVER:  # Its replay will end them.
                continue
            partition.raise_seen(time, 0)
            self.keyspace.touch(partition, time if self in partition else None)
            for episode in list(partition[self].episodes.values()) if self in partition else []:
                if any(heir._adopt(self, partition.key, episode) for heir in heirs):
                    self._remove(partition, episode)
                else:
                    self._end(partition, episode, NOTHING)

    # Gathering

    def _gathers(self, events: Sequence[Token]) -> bool:
        is_paused = self.version.is_paused(events, self.moment.time)
        return (self.needs_history or self._has_begun(events)) and not self._has_ended(events) and not is_paused

    def _has_begun(self, events: Sequence[Token]) -> bool:
        """Episodes are passed on after the instant of a takeover, so all of that instant is the earlier version's."""
        version, now = self.version, self.moment.time
        return version.has_begun(events, now) and not (self._is_successor and now == version.takes_over_at)

    def _has_ended(self, events: Sequence[Token]) -> bool:
        version, now = self.version, self.moment.time
        return version.has_ended(events, now) and not (self._has_successor and now == version.ends_at)

    def _gather(self, partition: Partition, events: list[Token], binding: Binding, started: int) -> None:
        now, own_key = self.moment.time, partition.key
        if self._crosses:
            partition = self.keyspace.partition((), now)
        key: Key = ()
        if self._by:
            key = tuple([exact_key(self.plain(value(binding))) for value in self._by])
        elif self._has_zones:
            key = tuple(sorted({token.zone.id for token in binding if token.zone}))
        state = partition.get(self) or partition.setdefault(self, OpenEpisodes())
        episode = state.episodes.get(key)
        if episode is None:
            figures = [aggregate.start() for aggregate, _ in self.evaluator.gathering]
            episode = state.episodes[key] = Episode(key, binding, binding, started, now, now, figures)
        episode.latest, episode.last_at, episode.per = binding, now, own_key
        episode.count += 1
        if figures := episode.figures:
            for position, (aggregate, read) in enumerate(self.evaluator.gathering):
                figures[position] = aggregate.add(figures[position], read(binding))
        if self._trace:
            self.note("gathered" if episode.count > 1 else "opened", own_key, events)
        if self._until and self._until.is_indexed:
            self._until.file(state, episode, _whole(episode))
        if self._gap or self._periods:
            self._set_deadline(partition, episode, _whole(episode))
        may_count = not episode.counts and now - episode.started >= self._lasting
        if may_count and (not self._once or self._once(_whole(episode)) is True):
            episode.counts = True
            if "start" in self._spec["phases"] and (not self.needs_history or self._has_begun(events)):
                episode.is_owed_end = "end" in self._spec["phases"]
                self._report(partition.key, episode, NOTHING, "start")

    # Ending

    def _set_deadline(self, partition: Partition, episode: Episode, whole: Binding, not_before: int = -FOREVER) -> None:
        gap = self._gap(whole) if self._gap else None
        due = FOREVER if gap is None else episode.last_at + gap
        if self._periods:
            due = min(due, self._periods.around(episode.opened)[1])
        episode.due = due if due > not_before else not_before  # A new version's GAP may be shorter.
        self._wait(partition, episode)

    def _wait(self, partition: Partition, episode: Episode) -> None:
        self.moment.timers.reset(self, (partition.key, episode.key), episode.due, self._rank, 0, self._expire)

    def _expire(self, keys: tuple[Key, Key]) -> None:
        partition, now = self.keyspace.get(keys[0]), self.moment.time
        episode = partition[self].episodes.get(keys[1]) if partition and self in partition else None
        if partition is None or episode is None or episode.due != now:
            return
        if not self._has_ended(()) and self.keyspace.admit_deadline(partition):
            self._end(partition, episode, NOTHING)

    def _end_by(self, side: int, partition: Partition, token: Token) -> None:
        home = self.keyspace.get(()) if self._crosses else partition
        if home is None or (state := home.get(self)) is None or not self._until:
            return
        version = self.version
        if self._is_plain or not self._has_ended([token]) or (self.moment.time < version.ends_at and version.following):
            for episode in self._until.ended_by(side, state, partition.key, token):
                self._end(home, episode, token)

    def _remove(self, partition: Partition, episode: Episode) -> None:
        state = partition[self]
        del state.episodes[episode.key]
        if self._until and self._until.is_indexed:
            self._until.remove(state, episode)
        if not state.episodes:
            del partition[self]

    def _end(self, partition: Partition, episode: Episode, ending: Token) -> None:
        self._remove(partition, episode)
        if self.moment.trail and episode.counts:
            times, parts = (episode.started, self.moment.time), self.parts(episode.first)
            end = Match(self.version.id, *times, None, {}, [], parts, partition.key, [], 0, "end")
            self.moment.trail.episodes.append(self._named(end, episode))
        if episode.counts and ending is NOTHING:
            self.moment.event = (episode.events(NOTHING) or [self.moment.event])[-1]
        if episode.is_owed_end or (episode.counts and self._reports_end(episode, ending)):
            self._report(partition.key, episode, ending, "end")
        elif self._trace:
            self.note("dropped", episode.per, episode.events(ending), episode.counts)

    # Reporting

    def _reports_end(self, episode: Episode, ending: Token) -> bool:
        whole: Any = [*episode.latest, ending, "end", episode]
        if "end" not in self._spec["phases"] or self.version.is_paused(episode.events(ending), self.moment.time):
            return False
        return not self._having or self._having(whole) is True

    def _report(self, key: Key, episode: Episode, ending: Token, phase: str) -> None:
        events = episode.events(ending)
        if self.version.id in self.moment.muted or (self.needs_history and not self._has_begun(events)):
            return
        whole: Any = [*episode.latest, ending, phase, episode]
        match = self._match(key, episode, events, whole)
        match.phase = phase
        self.reported += 1
        self.note("matched", episode.per, events, phase)
        if not self.is_hidden:
            self.moment.matches += [replace(match, episode=name) for name in episode.names[:-1]]
            phases = self._spec["action_phases"]
            actions = [action for action, on in zip(self.actions, phases, strict=True) if on in (None, phase)]
            match.calls = self.calls(events, whole, actions)
            match.follows_start = phase == "end" and episode.is_owed_end and bool({*phases} - {"end"})
            self.moment.matches.append(match)
        age = [number for event in events for number in (event.time, event.id, event.zone.id if event.zone else 0)]
        self.feed_others(match, events, [episode.opened, *age[:3], phase == "end", *age[3:]])

    def _match(self, key: Key, episode: Episode, events: list[Token], whole: Binding) -> Match:
        match = self._named(self.match(key, events, whole, episode.started), episode)
        ending = self._spec["ending"] if self._spec["ending"] != "#until" else None
        last = [(ending, event_id, None) for _, event_id, _ in whole[-3].primitives() if whole[-3] is not NOTHING]
        match.parts = list(dict.fromkeys([*self.parts(episode.first), *match.parts, *last]))
        return match

    def _named(self, match: Match, episode: Episode) -> Match:
        match.episode, match.alarm = episode.name(self.name, match.key), digest(episode.key) if self._by else None
        return match


def _has_joined(episode: Episode, token: Token) -> bool:
    """Whether a stored event that has just been fed is in its latest match."""
    for latest in episode.latest:
        if latest.id == token.id and latest.seq >= token.seq and not latest.is_composite:
            return True
    return False


def _whole(episode: Episode) -> Any:
    """The binding by which values see an open episode."""
    return [*episode.latest, NOTHING, None, episode]
