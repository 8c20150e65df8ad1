"""The transition that gathers a rule's matches into episodes, and reports those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

from cepdb.engine.expressions.evaluator import Evaluator
from cepdb.engine.model.match import Match
from cepdb.engine.model.tokens import NOTHING, Binding, Token, by_batch
from cepdb.engine.model.values import FOREVER, Key, as_key, duration, exact_key
from cepdb.engine.operator import Builder, Reach, Saved
from cepdb.engine.operators.arcs import Turn
from cepdb.engine.operators.episode.episode import Episode, EpisodeEvaluator
from cepdb.engine.operators.episode.landmarks import Landmarks, Open, Packed
from cepdb.engine.operators.episode.periods import Periods
from cepdb.engine.operators.episode.until import Until
from cepdb.engine.operators.output import Output
from cepdb.engine.operators.place import Place
from cepdb.engine.past import Anchor, Past, Question
from cepdb.engine.state.packing import pack_geom
from cepdb.engine.state.partition import WHOLE, Partition
from cepdb.net import Json, Node
from cepdb.net.finals import gathered
from cepdb.net.specs import EpisodeSpec, OutputSpec


class Episodes(Output):
    holds = begins = True
    evaluator: EpisodeEvaluator

    def __init__(self, node: Node, build: Builder) -> None:
        super().__init__(node, build)
        spec: EpisodeSpec = node.spec
        version, evaluator, of_one_match = self.version, self.evaluator, build.evaluator(spec["timezone"])
        self._spec, self._rank, self.heritage = spec, build.rank(node) + 1, spec["gathers"]
        self._crosses = self.reach.crosses_keys
        if self._crosses:
            self.keyspace = build.keyspaces[WHOLE]
        self._by = list(map(of_one_match.value, spec["by"] or ()))
        self._gap = evaluator.value(spec["gap"]) if spec["gap"] else None
        self._once = evaluator.condition(spec["once"]) if spec["once"] else None
        self._having = evaluator.condition(spec["having"]) if spec["having"] else None
        self._lasting = spec["lasting"] or 0
        self._until: Until | None = None
        if spec["ending"]:
            self._until = Until(spec["until"], self.width, evaluator, self._crosses)
            endings: Place = build.inputs(node)[-1]
            endings.select.outgoing.add(Turn.END, self._end_by, None if self._crosses else self)
        self._timers: dict[tuple[Key, Key], int] = {}
        """The one timer that each episode's key has. It serves the next episode too, by waiting again."""
        self._landmarks = Landmarks(self, build.zones, {name for _, name in build.graph.reads(node.id)})
        self._is_heir, self._has_heir = (
            final in build.graph.nodes and build.graph.nodes[final].spec.get("gathers") == self.heritage
            for final in (version.previous, version.following)
        )
        self._is_plain = not (version.after or version.until or version.pauses)
        self._ends_all_at = version.until.clock if version.until and not self._has_heir else None

    @classmethod
    def reach_of(cls, spec: EpisodeSpec) -> Reach:
        return Reach(anchored=True, crosses_keys=not spec["within_key"])

    def evaluator_for(self, spec: OutputSpec, build: Builder) -> Evaluator:
        own, of_one_match = cast("EpisodeSpec", spec), build.evaluator(spec["timezone"])
        self._periods = Periods(own["every"], of_one_match.time.zone) if own["every"] else None
        evaluator = EpisodeEvaluator(
            of_one_match, lambda time: self._periods.around(time)[0] if self._periods else time
        )
        values = [own["gap"], own["once"], own["having"], own.get("shape"), *own["until"]]
        values += [
            *(value for _, value in own["returns"]),
            *(value for _, values in own["actions"] for value in values),
        ]
        evaluator.gather([found for value in values if value for found in gathered(value)])
        return evaluator

    def take(
        self, partition: Partition, events: list[Token], binding: Binding, spent: Sequence[Token], started: int
    ) -> None:
        """Gather a match: it joins its key's open episode, or opens one."""
        now, own_key = self.moment.time, partition.key
        if spent:
            self._remember(own_key, events, binding, spent)
        if not (self._is_plain or self._gathers(events)) or (
            self.moment.stopped and self.version.id in self.moment.stopped
        ):
            return
        if self._crosses:
            partition = self.keyspace.partition((), now)
        key: Key = ()
        if self._by:
            key = tuple([exact_key(self.plain(value(binding))) for value in self._by])
        elif self._has_zones:
            key = tuple(sorted({token.zone.id for token in binding if token.zone}))
        state = self._change(partition)
        episode = state.episodes.get(key)
        if episode is None:
            figures = [aggregate.start() for aggregate, _ in self.evaluator.gathering]
            episode = state.episodes[key] = Episode(key, binding, binding, started, now, now, figures)
        episode.latest, episode.last_at, episode.per = binding, now, own_key
        episode.count += 1
        state.until_landmark -= 1
        figures = episode.figures
        for position, (aggregate, read) in enumerate(self.evaluator.gathering):
            figures[position] = aggregate.add(figures[position], read(binding))
        if self._trace:
            self.note("gathered" if episode.count > 1 else "opened", own_key, events)
        whole: Any = [*binding, NOTHING, None, episode]
        if self._until and self._until.is_indexed:
            self._until.file(state, episode, whole)
        if self._gap or self._periods:
            self._set_deadline(partition, episode, whole)
        if (
            not episode.counts
            and now - episode.started >= self._lasting
            and (not self._once or self._once(whole) is True)
        ):
            episode.counts = True
            if "start" in self._spec["phases"]:
                episode.is_owed_end = "end" in self._spec["phases"]
                self._report(partition.key, episode, NOTHING, "start")

    def begin(self, earliest: int | None, not_before: int) -> None:
        """A version that is dropped, or replaced by one that cannot keep its episodes, ends them."""
        if (time := self._ends_all_at) is not None:
            self._ends_all_at, clock = None, self.moment.clock
            # The `events` clock stays just short of the last event, and must not hold this up.
            self.moment.wait(clock if time == clock + 1 else time, self._rank, 0, self.node, self._end_all, None, time)

    def conclude(self) -> None:
        for partition in list(self._landmarks.changed.values()):
            self._landmarks.leave(partition)

    def count(self, partition: Partition) -> int:
        return len(partition[self].episodes)

    def save(self, partition: Partition) -> Iterator[Saved]:
        state: Open = partition[self]
        tally = [self.version.id, state.landmark_at, state.opened_at, state.until_landmark]
        for episode in state.episodes.values():
            tokens, packed = self.evaluator.pack(episode)
            own = {"episode": packed, "changed_at": state.changed_at, "tally": tally}
            yield Saved(
                tokens,
                own | {"shown": self._shown(partition.key, episode)} if episode.counts and not self.is_hidden else own,
            )

    def load(self, partition: Partition, saved: Saved) -> None:
        state = self.restore(partition, saved.tokens, saved.own["episode"])
        state.was_open, state.changed_at = True, saved.own["changed_at"]
        version, state.landmark_at, state.opened_at, state.until_landmark = saved.own["tally"]
        if version != self.version.id:  # It takes them over, and has no landmark of its own yet.
            state.changed_at = state.landmark_at = self._landmarks.known_after
            state.opened_at = -FOREVER
            episode = state.episodes[as_key(saved.own["episode"][0])]
            whole: Any = [*episode.latest, NOTHING, None, episode]
            self._set_deadline(partition, episode, whole, not_before=state.changed_at)
        if version != self.version.id or state.landmark_at == state.changed_at == self._landmarks.known_after:
            self._landmarks.changed[partition.key] = partition

    def packed(self, state: Open) -> Iterator[Packed]:
        return map(self.evaluator.pack, state.episodes.values())

    def restore(self, partition: Partition, tokens: Sequence[Token], packed: Json) -> Open:
        state: Open = partition.setdefault(self, Open())
        episode = self.evaluator.unpack(list(tokens), packed)
        state.episodes[episode.key] = episode
        whole: Any = [*episode.latest, NOTHING, None, episode]
        if self._until and self._until.is_indexed:
            self._until.file(state, episode, whole)
        self._wait(partition.key, episode)
        return state

    def look_back(self, past: Past, questions: Sequence[Question]) -> Sequence[Anchor]:
        return self._landmarks.behind(past, questions)

    def look_ahead(self, past: Past, questions: Sequence[Question]) -> Sequence[Anchor]:
        return self._landmarks.ahead(past, questions)

    def resume(self, past: Past) -> None:
        super().resume(past)
        self._is_heir = False  # What the version before gathered comes from the landmarks.

    # Gathering

    def _gathers(self, events: Sequence[Token]) -> bool:
        return self._is_in_its_time(events) and not self.version.is_paused(events, self.moment.time)

    def _is_in_its_time(self, events: Sequence[Token]) -> bool:
        after, now = self.version.after, self.moment.time
        if after and not (now > self._landmarks.known_after and (self._is_heir or after.precedes_match(events, now))):
            return False
        return not self._is_past_its_end(events)

    def _is_past_its_end(self, events: Sequence[Token], is_inherited: bool = False) -> bool:
        """An episode's deadline at the very instant of a change is the heir's, as that instant's events may be."""
        return bool((until := self.version.until) and until.precedes_match(events, self.moment.time + is_inherited))

    def _change(self, partition: Partition) -> Open:
        """A key's episodes, which are about to change."""
        now, landmarks = self.moment.time, self._landmarks
        state: Open | None = partition.get(self)
        if state is not None and state.changed_at < now and partition.key in landmarks.changed:
            if state.until_landmark > 0 and state.was_open and state.episodes and state.landmark_at < state.changed_at:
                state.changed_at = now  # The usual case: no landmark is due.
                return state
            landmarks.leave(partition)
            state = partition.get(self)
        if state is None:
            state = partition[self] = Open()
        state.changed_at, partition.changed = now, True
        landmarks.changed[partition.key] = partition
        return state

    def _remember(self, key: Key, events: list[Token], binding: Binding, spent: Sequence[Token]) -> None:
        """A replay must know what the policy used up."""
        now, version = self.moment.time, self.version
        if not self._is_past_its_end(events) and not (version.after and not version.after.precedes_match(events, now)):
            parts, memory = self.parts(binding), {"spent": [event.identity() for event in spent]}
            ids, batch = sorted({event_id for _, event_id, _ in parts}), max(map(by_batch, events))
            self.moment.matches.append(
                Match(version.id, events[0].time, now, None, {}, ids, parts, key, False, memory, [], batch)
            )

    # Ending

    def _set_deadline(self, partition: Partition, episode: Episode, whole: Binding, not_before: int = -FOREVER) -> None:
        before, gap = episode.due, duration(self._gap(whole)) if self._gap else None
        episode.due = FOREVER if gap is None else episode.last_at + gap
        if self._periods:
            episode.due = min(episode.due, self._periods.around(episode.opened)[1])
        if episode.due <= not_before:  # A new version's GAP may be shorter.
            episode.due = min(not_before + 1, max(before, not_before))
        self._wait(partition.key, episode)

    def _wait(self, key: Key, episode: Episode) -> None:
        if episode.due < self._timers.get(timer := (key, episode.key), FOREVER):
            self._timers[timer] = episode.due
            self.moment.wait(episode.due, self._rank, 0, self.node, self._expire, None, timer)

    def _expire(self, _: None, timer: tuple[Key, Key]) -> None:
        if self._timers.get(timer) != self.moment.time:
            return
        del self._timers[timer]
        partition = self.keyspace.get(timer[0])
        episode = partition[self].episodes.get(timer[1]) if partition and self in partition else None
        if partition is None or episode is None:
            return
        if episode.due > self.moment.time:
            self._wait(partition.key, episode)
        elif not self._is_past_its_end((), self._has_heir) and self.keyspace.admit_deadline(partition):
            self._end(partition, episode, NOTHING)

    def _end_by(self, partition: Partition, token: Token) -> None:
        home = self.keyspace.get(()) if self._crosses else partition
        if home is None or self not in home or not self._until or not (self._is_plain or self._is_in_its_time([token])):
            return
        for episode in self._until.ended_by(home[self], partition.key, token):
            self._end(home, episode, token)

    def _end_all(self, _: None, time: int) -> None:
        self.moment.time = time
        for partition in [partition for partition in self.keyspace.values() if self in partition]:
            for episode in list(partition[self].episodes.values()):
                self._end(partition, episode, NOTHING)

    def _end(self, partition: Partition, episode: Episode, ending: Token) -> None:
        state = self._change(partition)
        del state.episodes[episode.key]
        if self._until and self._until.is_indexed:
            self._until.remove(state, episode)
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
        events, after = episode.events(ending), self.version.after
        time = self.moment.time + (phase == "end" and ending is NOTHING)
        if (after and not after.precedes_match(events, time)) or self.version.id in self.moment.stopped:
            return
        whole: Any = [*episode.latest, ending, phase, episode]
        match = self._match(key, episode, events, whole)
        match.phase, match.episode = phase, episode.name(self.name, key)
        self.note("matched", episode.per, events, phase)
        if match.listed:
            phases = self._spec["action_phases"]
            actions = [action for action, on in zip(self.actions, phases, strict=True) if on in (None, phase)]
            match.calls = self.calls(events, whole, actions)
            if phase == "end" and episode.is_owed_end and match.calls and set(phases) != {"end"}:
                match.memory = {"follows_start": True}
            self.moment.matches.append(match)
        age = [number for event in events for number in (event.time, event.id, event.zone.id if event.zone else 0)]
        self.feed_others(match, events, [episode.opened, *age[:3], phase == "end", *age[3:]])

    def _match(self, key: Key, episode: Episode, events: list[Token], whole: Binding) -> Match:
        match = self.match(key, events, whole, episode.started, True)
        ending = self._spec["ending"] if self._spec["ending"] != "#until" else None
        last = [(ending, event_id, None) for _, event_id, _ in whole[-3].primitives() if whole[-3] is not NOTHING]
        match.parts = list(dict.fromkeys([*self.parts(episode.first), *match.parts, *last]))
        return match

    def _shown(self, key: Key, episode: Episode) -> Json:
        """Its row in `cepdb.episodes`."""
        events, present = episode.events(NOTHING), self.moment.event
        self.moment.event = events[-1] if events else present
        whole: Any = [*episode.latest, NOTHING, None, episode]
        match = self.match(key, events, whole, episode.started, True)
        self.moment.event = present
        by: Any = episode.key
        shown_key = (by[0] if len(by) == 1 else by) if self._by else key
        zone = next((zone for _, _, zone in match.parts if zone is not None), None)
        geom = pack_geom(match.geom, self.evaluator.space)
        return [episode.name(self.name, key), shown_key, zone, episode.started, episode.last_at, geom, match.attrs]
