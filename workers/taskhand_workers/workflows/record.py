"""What a workflow's earlier runs asked for, and in which order they got the results."""

from collections import deque
from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jobs import step_keys
from taskhand._store.db.tables.jobs import SET_ASIDE, StepRow
from taskhand.errors import TaskhandError
from taskhand_workers.base import user_code
from taskhand_workers.base.interruptions import hand_back
from taskhand_workers.run.journal import Journal
from taskhand_workers.steps.calls import Call, Keys

MAX_STEPS = 100_000
MAX_SHOWN_CHARACTERS = 300
TIMER = "timer"
"""The kind of call that a timer of asyncio's is."""

_OUTPUT = "output"
_HOLDINGS, _CHANGES, _DETAILS = "/holdings", "/changes", "/details"
"""After a call's key, these make the keys of the notes about it."""
_TAKE_VALUES = "Take a value that differs between runs from ctx.step, ctx.now or ctx.uuid."
_ADVICE = (
    "No new step was run. If its code has changed, put it back and retry the job, or guard the change with "
    "ctx.patched. Otherwise a value differs between runs: take it from ctx.step, ctx.now or ctx.uuid."
)
_ABSENT = object()


class Record:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._steps = journal, journal.steps
        self.withdrawn: set[str] = set()
        self._heard: list[StepRow] = []
        self._keys = Keys()
        self._asked: dict[str, tuple[int, Any]] = {}
        """How many results the workflow had heard when it asked, and the call's details."""
        self._timeouts: list[int] = []
        """The places of the timers upon which it cancelled a call."""
        self._raised: dict[int, tuple[BaseException, int]] = {}
        self._displaced: set[tuple[str, str]] = set()
        """What recorded calls held, whose results have gone to calls that hold something else."""
        self.fault: TaskhandError | None = None
        """Why the replay is wrong, although it asks for what it recorded."""
        calls = [step for key, step in journal.steps.items() if step_keys.is_call(key)]
        self.unasked = {step.key for step in calls if step.heard_at != SET_ASIDE}
        for key, step in journal.steps.items():  # a call that awaits its approval has no step yet
            caller = key.partition("/")[0]
            if step.kind == "approval" and step.status != "failed" and caller not in journal.steps:
                self.unasked.add(caller)
        self.order = deque(
            sorted((step for step in calls if step.heard_at), key=lambda step: step.heard_at or 0)
        )

    @property
    def is_replayed(self) -> bool:
        return not (self.unasked or self.order)

    def key_of(self, call: Call) -> str:
        while self._is_another(key := self._keys.next(call), call):
            pass
        return key

    def _is_another(self, key: str, call: Call) -> bool:
        """As when a handler of the failure set a status, and the retry sets it to something else."""
        note = self._steps.get(key + _DETAILS)
        if note is None or key not in self._steps or self._steps[key].heard_at != SET_ASIDE:
            return False
        return bool(note.output != jsonio.fingerprint(call.details))

    def note_asked(self, key: str, call: Call) -> None:
        self.unasked.discard(key)
        self._asked[key] = (len(self._heard), call.details)
        if call.holds is not None:
            self._look_for_swap(key, call, call.holds)

    def _look_for_swap(self, key: str, call: Call, holds: str) -> None:
        note, alike = self._steps.get(key + _HOLDINGS), key.rpartition(":")[0]
        if note is not None and _has_begun(self._journal, key):
            if note.output == holds:
                return
            self._displaced.add((alike, note.output))
            if (self._steps[key].heard_at, self._steps[key].status) == (SET_ASIDE, "succeeded"):
                self._fail(
                    f"The {_show(call.kind, call.name, call.arguments)} ran after the failure, and its "
                    "object or closure now holds other values, so it may be another call. Pass what tells "
                    "them apart as an argument, or take a value that differs between runs from a step."
                )
        if (alike, holds) in self._displaced:
            self._fail(
                f"Two calls of {_show(call.kind, call.name, call.arguments)} have changed places, and only "
                "their objects differ. Loop in a fixed order, not over a set, or pass what tells them apart "
                "as an argument."
            )

    def look_for_lost_changes(self, key: str, call: Call) -> None:
        note = self._steps.get(key + _CHANGES)
        if note is not None and call.lost is not None and (names := call.lost(note.output)):
            self._fail(
                f"The {_show(call.kind, call.name, call.arguments)} changed `{min(names)}`, and a replay "
                "does not run it again. Have it return the value, and make the change in the workflow; "
                "keep a cache or a token in an attribute whose name begins with _."
            )

    def _fail(self, why: str) -> None:
        self.fault = TaskhandError(user_code.storable(f"{why} No new step was run."), code="replay_diverged")

    def note_cancelled(self, call: Call) -> None:
        if call.kind != TIMER and self._heard and _is_timer(self._heard[-1].key):
            self._timeouts.append(len(self._heard) - 1)

    def note_heard(self, step: StepRow, error: BaseException | None = None) -> None:
        if error is not None:
            self._raised[id(error)] = (error, len(self._heard))
        self._heard.append(step)

    def add(self, key: str) -> None:
        """Record that the workflow gets this step's result next."""
        if len(self._heard) >= MAX_STEPS:
            message = f"A workflow may have {MAX_STEPS:,} steps. Give parts of its work to other agents."
            raise TaskhandError(message, code="too_many_steps")
        last = (self._heard[-1].heard_at or 0.0) if self._heard else 0.0
        self._journal.mark_heard(key, max(self._journal.now(), last + 1e-6))

    def step_that_raised(self, error: object) -> StepRow | None:
        return self._heard[self._raised[id(error)][1]] if id(error) in self._raised else None

    def set_aside(self, error: BaseException) -> None:
        """The workflow has failed. Have a retry go back to before it heard of the cause, and try that again.

        What has succeeded since keeps its result, and what the failure led to need not be asked for again.
        """
        chain = causes(error)
        places = [self._raised[id(cause)][1] for cause in chain if id(cause) in self._raised]
        if not places and any(isinstance(cause, TimeoutError) for cause in chain):
            timers = [n for n, step in enumerate(self._heard) if _is_timer(step.key)]
            places = (self._timeouts or timers)[-1:]
        first = min(places, default=len(self._heard))
        stands = {step.key for step in self._heard[:first]}
        redone = set()
        for key, (after, details) in self._asked.items():
            if key in stands:
                continue
            if (step := self._steps.get(key)) is None:
                if after > first:
                    redone.add(key)
                continue
            is_cut = key in self.withdrawn and (step.status != "succeeded" or step.kind == "signal")
            is_redone = is_cut or step.error is not None or _is_timer(key)
            self._journal.mark_heard(key, SET_ASIDE if is_redone or after > first else None)
            if is_redone:
                redone.add(key)
            elif after > first and details is not None:
                self._journal.note(key + _DETAILS, jsonio.fingerprint(details))
        for key, step in self._steps.items():
            caller, _, inside = key.partition("/")
            if caller in redone and key == step_keys.approval(caller):  # that was for one call
                self._journal.amend(key, status="failed")
            elif caller in redone and step_keys.is_call(inside) and step.error is not None:
                self._journal.mark_heard(key, SET_ASIDE)

    def require_same_output(self, output: Any) -> None:
        """Raises `Suspend` the first time, so that a replay gives the output again."""
        if _OUTPUT not in self._steps:
            self._journal.note(_OUTPUT, output)
            raise hand_back()
        if difference := next(_differences(self._steps[_OUTPUT].output, output, "output"), None):
            message = f"The workflow's output is not that of its last run.\n{difference}\n{_TAKE_VALUES}"
            raise TaskhandError(user_code.storable(message), code="replay_diverged")

    def divergence(self, new: Collection[Call], instead: str) -> TaskhandError:
        """`instead` is what the workflow did, should it have asked for nothing `new`."""
        keys = [step.key for step in self.order if step.key in self.unasked] or self.unasked
        missing = [self._steps.get(key) or self._steps[step_keys.approval(key)] for key in keys]
        step = min(missing, key=lambda step: step.position) if missing else self.order[0]
        kind, name = step.key.split(":")[:2]
        alike = [call for call in new if call.kind == kind and call.name.replace("/", "_").startswith(name)]
        call = next(iter(alike or new), None)
        recorded = step.input
        if step.kind == "approval":
            recorded = step.input["arguments"]
        elif call is not None and alike:
            recorded = call.recorded(step)
        lines = [
            "The workflow no longer asks for what it recorded.",
            f"Recorded: {_show(kind, name, recorded)}",
            f"Now:      {_show(call.kind, call.name, call.arguments) if call else instead}",
        ]
        if call is not None and alike and (found := next(_differences(recorded, call.arguments, ""), None)):
            lines.append(found)
        elif call is not None and alike and call.callee is not None:
            lines.append(
                "The function is another of that name, or its object or its closure has other values."
            )
        return TaskhandError(user_code.storable("\n".join([*lines, _ADVICE])), code="replay_diverged")


def _is_timer(key: str) -> bool:
    return key.startswith(f"{TIMER}:")


def note_holdings(journal: Journal, key: str, holds: str | None) -> None:
    if holds is not None and not _has_begun(journal, key):
        journal.note(key + _HOLDINGS, holds)


def note_changes(journal: Journal, key: str, names: list[str]) -> None:
    if names or key + _CHANGES in journal.steps:
        journal.note(key + _CHANGES, names)


def _has_begun(journal: Journal, key: str) -> bool:
    step = journal.steps.get(key)
    return step is not None and not (step.heard_at == SET_ASIDE and step.status == "failed")


def causes(error: BaseException) -> list[BaseException]:
    """The error itself, and all that led to it, depth first."""
    found: dict[int, BaseException] = {}
    waiting: list[BaseException | None] = [error]
    while waiting:
        if (one := waiting.pop()) is not None and id(one) not in found:
            found[id(one)] = one
            grouped = one.exceptions if isinstance(one, BaseExceptionGroup) else ()
            waiting += reversed((one.__cause__, one.__context__, *grouped))
    return list(found.values())


def _show(kind: str, name: str, arguments: Any) -> str:
    return f"{kind} {name}({'' if arguments is None else _cut(jsonio.dumps(arguments))})"


def _cut(text: str, start: int = 0) -> str:
    end = start + MAX_SHOWN_CHARACTERS
    return f"{'...' * (start > 0)}{text[start:end]}{'...' * (end < len(text))}"


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            yield from _differences(old.get(name, _ABSENT), new.get(name, _ABSENT), f"{path}.{name}")
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif old != new:
        was, now = ("nothing" if value is _ABSENT else jsonio.dumps(value) for value in (old, new))
        same = next(
            (n for n, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), min(len(was), len(now))
        )
        start = max(0, same - MAX_SHOWN_CHARACTERS // 2)
        yield f"They differ in {path.lstrip('.')}: {_cut(was, start)}, and now {_cut(now, start)}."
