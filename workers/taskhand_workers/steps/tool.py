"""A tool call. It cannot be exactly-once, so its start is recorded first and never silently repeated."""

import logging
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from taskhand._core.files import media
from taskhand._core.jobs import step_keys
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import ToolSpec
from taskhand._core.spelling import did_you_mean
from taskhand._store.db.tables.jobs import SET_ASIDE, StepRow
from taskhand._store.jobs.submission import new_id
from taskhand._store.jobs.waiting import approvals
from taskhand._store.records.steps import INTERRUPTED, outcome_text
from taskhand._tools import Tool
from taskhand.errors import InvalidInputError
from taskhand_workers.base import user_code
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.run.run import Run
from taskhand_workers.steps import providers
from taskhand_workers.steps.calling import apart, forks, mcp, results, turns
from taskhand_workers.steps.calling.results import OUTCOME_UNKNOWN, Result
from taskhand_workers.steps.context import ToolContext
from taskhand_workers.steps.files import access

MAX_SHOWN_CHARACTERS = 20_000
PREDICATE_SECONDS = 60

_UNKNOWN = "It may or may not have taken effect. Check before you call it again."

log = logging.getLogger(__name__)


async def offered_tools(run: Run) -> Sequence[ToolSpec]:
    if run.spec.tool_mode == "no_tools":
        return ()
    own = [*run.spec.tools, *await mcp.offer(run)]
    for given in run.job.options.client_tools:
        if all(tool.name != given["name"] for tool in own):  # a caller cannot stand in for the agent's
            run.client_tools[given["name"]] = ToolSpec(**given)
    return [*own, *run.client_tools.values()]


async def _find(run: Run, name: str) -> Tool | None:
    if run.job.kind == "action":
        return run.agent.actions.get(name)
    if name in run.mcp_tools:
        tool = await mcp.find(run, name)
    else:
        tool = run.agent.tools.get(name) or run.host.project.tools.get(name)
    return run.host.replace_tool(tool) if tool and run.host.replace_tool else tool


async def call_tool(
    run: Run,
    key: str,
    name: str,
    arguments: JsonObject,
    *,
    offered: dict[str, ToolSpec],
    invalid: str | None = None,
) -> StepRow:
    """Give the finished step, whose status is `succeeded`, `failed` or `unknown`. Raises `Suspend`."""
    call = _Call(run, key, name, arguments)
    step = run.journal.steps.get(key)
    if step is None or _was_interrupted(step):
        if step is not None and not (name in offered and offered[name].idempotent):
            step = call.give_up()
        elif name not in offered:
            hint = did_you_mean(name, offered) or f" The tools are: {', '.join(offered) or 'none'}."
            step = call.refuse("unknown_tool", f'There is no tool "{name}".{hint}')
        elif invalid is not None:
            step = call.refuse("invalid_arguments", invalid)
        else:
            step = await call.complete(offered[name], began=step is not None)
    providers.apply_changes(run, key)
    note_if_uncertain(run, step, name, arguments)
    return step


async def call_function(run: Run, key: str, tool: Tool, arguments: JsonObject) -> None:
    """A workflow's step, which is a call of a tool that it brings along. Raises `Suspend`."""
    step = run.journal.steps.get(key)
    if step is not None and step.heard_at == SET_ASIDE:
        note_if_uncertain(run, step, tool.spec.name, arguments)
        step = None
    await _Call(run, key, tool.spec.name, arguments, tool).complete(tool.spec, began=step is not None)


def note_if_uncertain(run: Run, step: StepRow, name: str, asked: JsonObject) -> None:
    """As it was asked for, and as it was made: whoever approved it may have changed it."""
    if step.status == "unknown":
        run.uncertain_calls |= {run.spec.call_id(name, given) for given in (asked, step.input)}


def result_text(step: StepRow) -> str:
    """What the model is told."""
    text = outcome_text(step)
    if len(text) <= MAX_SHOWN_CHARACTERS:
        return text
    half = MAX_SHOWN_CHARACTERS // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters cut ...]\n{text[-half:]}"


def _was_interrupted(step: StepRow) -> bool:
    return step.status == "started" or (step.error or {}).get("code") == INTERRUPTED


class _Call:
    def __init__(
        self, run: Run, key: str, name: str, arguments: JsonObject, tool: Tool | None = None
    ) -> None:
        self._run, self._journal = run, run.journal
        self._key, self._name, self._arguments, self._tool = key, name, arguments, tool

    def refuse(self, code: str, message: str) -> StepRow:
        error = {"code": code, "message": message}
        return self._journal.failed(self._key, "tool", self._name, self._arguments, error)

    def give_up(self) -> StepRow:
        return self._finish("unknown", OUTCOME_UNKNOWN, f"The call was interrupted. {_UNKNOWN}")

    async def complete(self, spec: ToolSpec, *, began: bool) -> StepRow:
        tool = self._tool or await _find(self._run, self._name)
        if tool is None:
            raise self._run.missing_code(f'tool "{self._name}"')
        if began and not tool.spec.idempotent:  # it was when the job pinned it, but its code has changed
            return self.give_up()
        try:
            decision = await self._decision(spec, tool, began=began)
            if decision is not None and decision["status"] != "approved":
                return self.refuse(f"approval_{decision['status']}", _refusal(decision))
            if decision is not None and decision["edited_arguments"] is not None:
                self._arguments = decision["edited_arguments"]
            bound = tool.bind(self._arguments)
        except InvalidInputError as error:
            return self.refuse("invalid_arguments", user_code.storable(error.message))
        return await self._execute(spec, tool, bound)

    async def _decision(self, spec: ToolSpec, tool: Tool, *, began: bool) -> JsonObject | None:
        """A person's decision, or `None` if the call needs none."""
        key = step_keys.approval(self._key)
        step = self._journal.steps.get(key)
        if step is not None and step.status == "succeeded":
            decision: JsonObject = step.output
            return decision
        if step is None or step.status != "waiting":
            was_pinned = spec.approval and not tool.spec.approval  # and today's code no longer asks
            asks = await _needs_approval(tool, tool.bind(self._arguments)) or was_pinned
            why = self._why_unsafe(spec)
            if began or not (asks or why):
                return None
            request = partial(
                approvals.request,
                id=new_id(),
                step=self._key,
                tool=self._name,
                arguments=self._arguments,
                why=why,
                timeout_seconds=spec.approval_timeout_seconds,
                tries=self._journal.tries(key) + 1,
            )
            self._journal.add(request)
            self._journal.mirror(key, kind="approval", status="waiting", tries=self._journal.tries(key) + 1)
        raise Suspend("approval", f'A call of "{self._name}" needs a person\'s approval.')

    def _why_unsafe(self, spec: ToolSpec) -> str | None:
        run = self._run
        if spec.idempotent:
            return None
        if run.uncertain_calls and run.spec.call_id(self._name, self._arguments) in run.uncertain_calls:
            return "The same call was made before, and its outcome is unknown."
        if run.job.options.in_fork:
            return "This job is a fork, and the tool is not idempotent."
        return None

    async def _execute(self, spec: ToolSpec, tool: Tool, bound: dict[str, Any]) -> StepRow:
        run, is_given = self._run, self._tool is not None
        same_as = await forks.earlier_key(run, self._key, self._name, self._arguments)
        async with (
            turns.at_tool(run, tool),
            apart.place_for(run, tool, self._arguments, bound if is_given else None) as place,
        ):
            await run.begin_step(self._key, "tool", self._name, self._arguments)
            context = None
            result: Result | None
            if tool.context_parameter is not None:
                began = time.monotonic()
                await run.state.refresh()  # which waits out an outage
                await run.confirm_claim(began)
                context = bound[tool.context_parameter] = ToolContext(run, self._key, spec, same_as)
            try:
                if place is None:
                    result = await results.of_call(
                        tool.function, bound, spec.timeout_seconds, to_raise=is_given
                    )
                else:
                    result = await place.call(context, spec.timeout_seconds)
                if context is not None and context.provider_changes and result.error is None:
                    await providers.record_changes(run, self._key, context.provider_changes)
            except user_code.TimedOut as error:
                if spec.idempotent and (tool.is_async or tool.has_own_process):
                    return self._finish("failed", "timeout", f"The call timed out and was stopped. {error}")
                # A thread cannot be stopped, and a request that has been sent cannot be called back.
                return self._finish("unknown", "timeout", f"The call timed out. {error} {_UNKNOWN}")
            except apart.Died as death:
                if not spec.idempotent:
                    result = Result(
                        "unknown", None, {"code": OUTCOME_UNKNOWN, "message": f"{death} {_UNKNOWN}"}
                    )
                elif tool.has_own_process:
                    result = Result("failed", None, {"code": "process_died", "message": str(death)})
                else:
                    result = None
            finally:
                if context is not None:
                    context.close()
        if result is None:  # it shared the process that died, so it runs again, alone
            return await self._execute(spec, tool, tool.bind(self._arguments))
        if isinstance(result.output, bytes):
            name = f"{self._name}.{media.suffix(result.output)}"
            saved = await access.save(
                run, f"{self._key}/picture:{self._journal.tries(self._key)}", name, result.output
            )
            result = Result("succeeded", saved.model_dump())
        if run.job.kind == "action" or run.spec.strategy in ("code", "workflow"):
            result = results.whole(result)
        if result.is_blanked:
            message = f'The result of "{self._name}" held the value of a secret, and has *** in its place.'
            self._journal.warn("secret_blanked", message)
        if result.error is not None:
            log.info('The tool "%s" failed with %s.', self._name, result.error["code"])
        return self._journal.finish(self._key, result.status, output=result.output, error=result.error)

    def _finish(self, status: str, code: str, message: str) -> StepRow:
        return self._journal.finish(self._key, status, error={"code": code, "message": message})


async def _needs_approval(tool: Tool, bound: dict[str, Any]) -> bool:
    """In a thread, since a predicate may well look something up."""
    if not tool.spec.approval:
        return False
    try:
        ask = partial(tool.needs_approval, bound)
        return bool(await user_code.call(ask, {}, timeout_seconds=PREDICATE_SECONDS))
    except user_code.TimedOut:
        return True


def _refusal(decision: JsonObject) -> str:
    if decision["status"] == "expired":
        return "The call was not made: nobody approved it in time."
    reason = f" Their reason: {decision['reason']}" if decision["reason"] else ""
    return f"The call was not made: a person rejected it.{reason}"
