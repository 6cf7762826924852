"""The chaos run's agents, and their model.

Whatever its strategy, a job has the same three rounds. Every call gives a ticket that no other does.
"""

import random
import re
import time
import uuid

from chaos_parts.counts import Call, Ledger
from taskhand._core import jsonio
from taskhand.testing import Reply, Request, call, say

INPUT_USD_PER_MILLION, OUTPUT_USD_PER_MILLION = 1, 4
_TOOLS = "tools: [charge, reserve, notify]"
CONFIG = {
    "taskhand.toml": f"""
        [models.default]
        model_name = "scripted"
        input_usd_per_million = {INPUT_USD_PER_MILLION}
        output_usd_per_million = {OUTPUT_USD_PER_MILLION}
        """,
    "agents/clerk.md": f"---\n{_TOOLS}\nactions: [adjust]\n---\nYou fulfil orders.\n",
    "agents/coder.md": f"---\n{_TOOLS}\nstrategy: code\n---\nCODER\n",
    "agents/planner.md": f"---\n{_TOOLS}\nstrategy: plan\nmemory_enabled: no\n---\nYou plan orders.\n",
    "agents/chained.md": f"---\n{_TOOLS}\nchain: [{{id: a, prompt: Go.}}, {{id: b, prompt: SUM UP}}]\n---\n",
    "agents/boss.md": "---\ntools: [agent_call]\nallowed_agents: [clerk]\n---\nBOSS\n",
    "tools/shop.py": """
        import asyncio, os, time, uuid

        from taskhand import Context, action, tool

        def log(tool, order, ticket, key=None):
            result = f"ticket-{uuid.uuid4().hex}"
            fields = (time.time(), os.environ["CHAOS_WORKER"], order, tool, ticket, result, key)
            with open(os.environ["CHAOS_LOG"], "a") as file:
                file.write(" ".join(map(str, fields)) + "\\n")
            return result

        @tool
        def charge(order: int, ticket: str) -> str:
            result = log("charge", order, ticket)
            time.sleep(0.1)
            return result

        @tool(idempotent=True)
        async def reserve(ctx: Context, order: int, ticket: str) -> str:
            result = log("reserve", order, ticket, f"{ctx.tenant}/{ctx.idempotency_key}")
            await ctx.emit("reserved", {})
            await asyncio.sleep(0.2)
            return result

        @tool
        async def notify(order: int, ticket: str) -> str:
            result = log("notify", order, ticket)
            await asyncio.sleep(0.1)
            return result

        @action
        async def adjust(order: int, attempt: int) -> str:
            result = log(f"adjust:{attempt}", order, "none")
            await asyncio.sleep(0.1)
            return result
        """,
}
ROUNDS = (("charge",), ("reserve", "notify"), ())
TICKET = re.compile(r"ticket-[0-9a-f]{32}")
_ORDER = re.compile(r"order-(\d+)")


class Model:
    """The script and its bill. It bills a call whole, even if nobody listens."""

    def __init__(self, seed: int, ledger: Ledger) -> None:
        self.bill_usd = 0.0
        self._seed, self._ledger = seed, ledger

    def __call__(self, request: Request) -> Reply:
        prompt, ticket = jsonio.dumps(request.messages), f"ticket-{uuid.uuid4().hex}"
        order = int(_ORDER.findall(prompt)[0])  # for some, only their file has it
        round = sum(message["role"] == "assistant" for message in request.messages)
        step, reply = _answer(request, round, order, ticket)
        worker = request.headers["Authorization"].removeprefix("Bearer ")
        seen = tuple(TICKET.findall(prompt))
        self._ledger.add(Call(time.time(), worker, order, f"model:{step}", ticket, seen))
        chance = random.Random(f"{self._seed} {order} {step}")
        input_tokens, output_tokens = len(jsonio.dump_bytes(request.body)) // 3, chance.randint(20, 300)
        self.bill_usd += (input_tokens * INPUT_USD_PER_MILLION + output_tokens * OUTPUT_USD_PER_MILLION) / 1e6
        return reply.chunked(100).delayed(chance.uniform(0.05, 0.6)).with_usage(input_tokens, output_tokens)


def _answer(request: Request, round: int, order: int, ticket: str) -> tuple[str, Reply]:
    """The name of the step, and its reply."""
    system = request.system
    if "BOSS" in system:
        ask = call("agent_call", agent="clerk", input_text=f"order-{order} {ticket}")
        return f"boss:{round}", say(ticket) if round else ask
    if request.output_schema:
        return "plan", say({"steps": [{"task": ticket}]})
    if "SUM UP" in system or "plan has been carried out" in system:
        return "summary", say(ticket)
    if "CODER" in system:
        lines = [f"print({tool}(order={order}, ticket={ticket!r}))" for tool in ROUNDS[min(round, 2)]]
        return str(round), say("\n".join(["```python", *(lines or [f"final_answer({ticket!r})"]), "```"]))
    calls = [call(tool, order=order, ticket=ticket) for tool in ROUNDS[round]]
    return str(round), sum(calls, Reply()) if calls else say(ticket)
