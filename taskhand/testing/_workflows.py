"""Checking that a workflow takes the same path whenever it is replayed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from taskhand._agent import Agent
from taskhand._core.schemas.jobs import Job
from taskhand._core.spec import ModelSpec
from taskhand._local import Hooks, Rehearsal, run
from taskhand._workflow import agent_of
from taskhand.errors import InvalidInputError
from taskhand.testing._server import Script, ScriptedModel


def check_replay(
    workflow: Callable[..., Any] | str,
    input: Any = None,
    *,
    signals: Mapping[str, Iterable[Any]] | None = None,
    answers: Iterable[Any] = (),
    replies: Script = (),
    agents: Sequence[Callable[..., Any] | Agent] = (),
    may_fail: bool = False,
    **options: Any,
) -> Job:
    """Run a workflow with no server, and restart it after every step. Its steps really run, once each.

    Raises `AssertionError` if a step or the output differs in a replay, if it waits for what never comes,
    or if it fails. When everything waits, the clock moves on to the next sleep's end or timeout.

    Args:
        workflow: A `@workflow` function, or the name of one in the config folder.
        signals: By name, the signals that its waits get, in order.
        answers: What its questions get, in order.
        replies: The script of the one model that stands in for all.
        agents: Workflows and `Agent`s that it calls, in place of the config folder's or beside them.
        may_fail: Give the job even if it failed, as long as every replay was the same.
        options: Those of `taskhand.run`, such as `config`, `state` and `approve`.
    """
    own = [] if isinstance(workflow, str) else [_definition(workflow)]
    rehearsal = Rehearsal(
        agents=[*own, *map(_definition, agents)],
        signals={name: iter(_several(f'signals["{name}"]', sent)) for name, sent in (signals or {}).items()},
        answers=iter(_several("answers", answers)),
    )
    name = workflow if isinstance(workflow, str) else str(own[0].name)
    with ScriptedModel(replies) as server:
        model = ModelSpec(model_name="replay", base_url=server.base_url)
        job = run(name, input, keep=False, _hooks=Hooks(model=model, rehearsal=rehearsal), **options)
        if job.error is not None and not may_fail:
            raise AssertionError(f'"{name}" failed with {job.error.code}: {job.error.message}')
    return job


def _definition(given: Callable[..., Any] | Agent) -> Agent:
    found = given if isinstance(given, Agent) else agent_of(given)
    if found is None:
        raise InvalidInputError(f"{given!r} is not a workflow. Put @workflow on it.")
    return found


def _several(what: str, values: Iterable[Any]) -> Iterable[Any]:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise InvalidInputError(f"{what} takes a list, with an item for each wait: [{values!r}].")
    return values
