"""Running some rules again over stretches of the log, for some keys.

This one mechanism repairs late events, applies `since`, warms up a new version, and serves `backtest` and `why`. A
replay runs the same net in an engine of its own, which starts empty. So what it finds at first is wrong, and it only
*decides* a key from the start of a stretch whose anchors have held. Keys for which they have not are tried again.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from cepdb.engine.model.match import Match
from cepdb.engine.model.moment import Step
from cepdb.engine.model.values import FOREVER, Key
from cepdb.engine.model.versions import Version
from cepdb.engine.operator import Operator, Saved
from cepdb.engine.past import EVERY_KEY, History, Period
from cepdb.engine.repair import echo, stretches
from cepdb.engine.repair.stretches import TO_THE_PRESENT, Stretch, Task
from cepdb.engine.run.engine import Engine
from cepdb.engine.run.family import Family
from cepdb.engine.run.levels import Levels
from cepdb.engine.state.partition import WHOLE

_UNCOUNTED = 5_000
"""The events before its tokens are first counted. What a short replay leaves, the live engine counts."""


class Replay:
    def __init__(
        self,
        live: Engine,
        family: Family | None,
        versions: Sequence[Version],
        tasks: Sequence[Task],
        history: History,
        trace: Callable[[Step], None] | None = None,
    ) -> None:
        """`family` is the live one that it is to put right, if there is one."""
        self.history, self._live, self._family = history, live, family
        self.engine = Engine(live.graph, versions, live.zones, live.moment.limits, trace=trace)
        self.engine.moment.seq = live.moment.seq
        self.by_key = len({name for replayed in self.engine.families for name in replayed.keyspaces}) <= 1
        if not self.by_key and tasks[0].key is not EVERY_KEY:
            tasks = [Task(EVERY_KEY, [min(task.late[0] for task in tasks)])]
        self.keys = None if tasks[0].key is EVERY_KEY else {task.key for task in tasks}
        self._levels = Levels(self.engine.operators)
        self._retries: list[Task] = []
        self._echoes: dict[Key, echo.Echo] = {}
        self._stretches = self._plan(tasks)
        self.begin = min((own[0].begin for own in self._stretches.values()), default=FOREVER)
        self.start = min((own[0].start for own in self._stretches.values()), default=FOREVER)
        if self._stretches:
            self._get_ready()

    def run(self, clock: int) -> Iterator[tuple[int, list[Match]]]:
        """The matches that it decides, in order of time. With each piece, the time before which there are no more."""
        found: list[Match] = []
        for more in self._run(clock):
            found += more
            echo.hear(self._echoes, more)
            end = self._proven_until(max(match.ended for match in more))
            yield end, [match for match in found if match.ended < end and self.decides(match.key, match.ended)]
            found = [match for match in found if match.ended >= end]
        yield FOREVER, [match for match in found if self.decides(match.key, match.ended)]

    def decides(self, key: Key, time: int) -> bool:
        """Whether what it finds for a key at a time is what should be stored. `run` must have got past that."""
        for stretch in self._stretches.get(EVERY_KEY if self.keys is None else key, ()):
            if time < stretch.start or not (self._begins_right(stretch, key) and self._ends_right(stretch)):
                return False
            if time <= stretch.end:
                return self.keys is not None or not self._family or self._family.home.has(key)
        return False

    def periods(self, start: int, end: int) -> list[Period]:
        """The parts of a period in which it may decide anything."""
        every = (stretch for own in self._stretches.values() for stretch in own)
        return [(max(start, s.start), min(end, s.end + 1)) for s in every if s.start < end and start <= s.end]

    def retries(self) -> list[Task]:
        """After `run`, what is left to do."""
        for own in self._stretches.values():
            for position, stretch in enumerate(own):
                task = stretch.task._replace(late=[time for later in own[position:] for time in later.late])
                if retries := self._retries_of(stretch, task):
                    self._retries += [retry for retry in retries if retry.late]
                    break
        return self._retries

    # What operators may ask: see `Past`.

    def starts(self, operator: Operator) -> Mapping[Key, int]:
        level = self._levels.of[operator]
        return {key: own[0].starts[level] for key, own in self._stretches.items()}

    def beginnings(self, operator: Operator, key: Key) -> Mapping[Key, int] | None:
        family = self._family
        if family is None:
            return {}
        if (keyspace := family.keyspaces.get(operator.keyspace.name)) is None:
            return None
        if not (family.arrears.knows_beginnings and self.twin(operator)):
            return None
        return {key: keyspace[key].first for key in (keyspace if key is EVERY_KEY else [key]) if key in keyspace}

    def extent(self, operator: Operator) -> int:
        return twin.extent if (twin := self.twin(operator)) else -1

    def live(self, operator: Operator, key: Key) -> list[Saved]:
        twin = self.twin(operator)
        partition = twin.keyspace.get(key) if twin else None
        return list(twin.save(partition)) if twin and partition and twin in partition else []

    def twin(self, operator: Operator) -> Operator | None:
        """Its counterpart in the live family."""
        twin = self._live.of_version.get(operator.versions[0].id, {}).get(operator.node)
        return (
            twin if twin and self._family and twin.keyspace is self._family.keyspaces.get(twin.keyspace.name) else None
        )

    def _plan(self, tasks: Sequence[Task]) -> dict[Key, list[Stretch]]:
        pruned = -FOREVER - 1 if self._live.moment.pruned_until is None else self._live.moment.pruned_until
        wanted = [stretch for task in tasks for stretch in stretches.around(task, self._levels)]
        stretches.widen_back(wanted, self._levels, self, pruned)
        possible = []
        for stretch in wanted:
            if stretch.task.is_needed or max(stretch.needs_from, stretch.task.first) > pruned:
                possible.append(stretch)
            elif (task := self._pass_over(stretch.task._replace(late=stretch.late))).late:
                self._retries.append(task)
        stretches.widen_ahead(possible, self._levels, self)
        if self._levels.reach.remembers:
            self._await_echoes([stretch for stretch in possible if stretch.end < FOREVER])
        return stretches.merge(possible)

    def _await_echoes(self, ending: list[Stretch]) -> None:
        takeover = echo.last_takeover(self.engine.versions)
        for stretch in ending:
            if stretch.start <= takeover:
                stretch.end = FOREVER
            else:
                key, since = stretch.task.key, stretch.end + 1 - self._levels.reach.echo
                self._echoes[key] = echo.Echo(key, since, stretch.end)
                stretch.ahead.append(self._echoes[key])
        if self._echoes:
            echo.expect(self._echoes, self.engine.versions, self.history)

    def _get_ready(self) -> None:
        for replayed in self.engine.families:
            replayed.count_at = self.engine.moment.seq + _UNCOUNTED
            for keyspace in replayed.keyspaces.values():
                if self.keys is not None and keyspace.name != WHOLE:
                    keyspace.owns = self.keys.__contains__
                elif self._family and keyspace.name == self._family.home.name:
                    keyspace.owns = self._family.home.owns
        for own in self._stretches.values():
            for anchor in (anchor for stretch in own for anchor in (*stretch.behind, *stretch.ahead)):
                anchor.watch()
        for operator in self.engine.operators:
            operator.resume(self)
        self.engine.begin(self.history.earliest, not_before=self.begin)

    def _run(self, clock: int) -> Iterator[list[Match]]:
        if not self._stretches:
            return
        periods = {
            key: [(stretch.begin, min(stretch.end, stretch.task.last) + 1) for stretch in own]
            for key, own in self._stretches.items()
        }
        if not self.by_key:  # One unsure key would make all the rest useless.
            ((begin, end),) = periods[EVERY_KEY]
            yield from self._feed({EVERY_KEY: [(begin, min(self.start, end))]})
            if not self._begins_right(self._stretches[EVERY_KEY][0], ()):
                return
            periods = {EVERY_KEY: [(self.start, end)]}
        yield from self._feed(periods)
        yield from self.engine.advance(clock)

    def _proven_until(self, time: int) -> int:
        """A stretch whose anchors ahead fail must change nothing, because the next try goes by what is stored."""
        every = (stretch for own in self._stretches.values() for stretch in own)
        return min([time, *(stretch.start for stretch in every if stretch.ahead and stretch.end >= time)])

    def _feed(self, periods: Mapping[Key, Sequence[Period]]) -> Iterator[list[Match]]:
        for events in self.history.events(self.engine.keyed_by, periods):
            yield from self.engine.feed(events)

    def _begins_right(self, stretch: Stretch, key: Key) -> bool:
        for anchor in stretch.behind:
            is_unsure = key in anchor.unsure if self.by_key else anchor.unsure
            if is_unsure and not (anchor.is_last and stretch.task.is_needed):
                return False
        return True

    def _ends_right(self, stretch: Stretch) -> bool:
        # Between its stretches a key lacks events, so only a full replay can tell that a rule is past a limit.
        return stretch.end == FOREVER or not (self.engine.stopped or any(anchor.unsure for anchor in stretch.ahead))

    def _retries_of(self, stretch: Stretch, task: Task) -> list[Task]:
        harder = task._replace(effort=task.effort + 1)
        doubting = [anchor for anchor in stretch.behind if anchor.unsure and not (anchor.is_last and task.is_needed)]
        if doubting and self.keys is None and self.by_key:
            keys: Collection[Key] = set().union(*(anchor.unsure for anchor in doubting))
            return [harder._replace(key=key, settled=TO_THE_PRESENT) for key in keys]
        if doubting:
            return [self._pass_over(task) if any(anchor.is_last for anchor in doubting) else harder]
        if self._ends_right(stretch):
            return []
        is_last = self.engine.stopped or any(anchor.unsure and anchor.is_last for anchor in stretch.ahead)
        return [task._replace(settled=TO_THE_PRESENT) if is_last else harder]

    def _pass_over(self, task: Task) -> Task:
        """Give up on the first late event, whose past retention has removed. In a bulk load, on the first few."""
        count = 1 + len(task.late) // 16
        self._live.moment.passed_over += count
        return task._replace(late=task.late[count:])
