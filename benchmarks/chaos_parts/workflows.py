"""The chaos run's workflow. Side by side, it runs a foreign agent, takes signals, and does its own steps."""

from collections import Counter

SIGNALS = ("first", "second", "third", "last")

WORKFLOW = """
    import asyncio, contextlib, functools, inspect

    from foreign import run_agent
    from taskhand import Context, ToolError, workflow
    from tools.shop import charge, log, notify, reserve

    def pack(order: int, ticket: str) -> str:
        return log("pack", order, ticket)

    async def label(order: int, ticket: str) -> str:
        result = log("label", order, ticket)
        await asyncio.sleep(0.2)
        return result

    def forgiving(durable):
        @functools.wraps(durable)
        async def call(**arguments):
            try:
                if inspect.iscoroutinefunction(durable):
                    return await durable(**arguments)
                return await asyncio.to_thread(durable, **arguments)
            except ToolError as error:
                if error.code != "outcome_unknown":
                    raise
                return "Outcome unknown"

        return call

    async def prepare(ctx, order):
        packed = await forgiving(ctx.durable(pack))(order=order, ticket="none")
        await ctx.sleep(0.2)
        return await forgiving(ctx.durable(label))(order=order, ticket=packed.replace(" ", "-"))

    async def listen(ctx):
        heard = []
        for _ in range(4):  # each of these races a timeout
            with contextlib.suppress(TimeoutError):
                heard.append(await asyncio.wait_for(ctx.wait_for("news"), 0.2))
        while "last" not in heard:
            heard.append(await ctx.wait_for("news"))
        with contextlib.suppress(TimeoutError):
            heard.append(await ctx.wait_for("news", timeout=0))
        return heard

    @workflow
    async def fulfil(ctx: Context, text: str):
        tools = [forgiving(ctx.durable(each)) for each in (charge, reserve, notify)]
        *results, heard = await asyncio.gather(
            run_agent(ctx.openai(), tools, text), prepare(ctx, int(text.removeprefix("order-"))), listen(ctx)
        )
        return {"results": results, "signals": heard}
    """

FOREIGN_AGENTS = {
    "pydantic-ai": """
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        async def run_agent(client, tools, text):
            model = OpenAIChatModel("default", provider=OpenAIProvider(openai_client=client))
            return (await Agent(model, tools=tools).run(text)).output
        """,
    "openai": """
        import asyncio, json

        async def run_agent(client, tools, text):
            by_name, messages = {tool.__name__: tool for tool in tools}, [{"role": "user", "content": text}]
            offered = [{"type": "function", "function": {"name": name}} for name in by_name]
            ask = client.chat.completions.create

            async def answer(call):
                result = await by_name[call.function.name](**json.loads(call.function.arguments))
                return {"role": "tool", "tool_call_id": call.id, "content": result}

            while True:
                reply = await ask(model="default", messages=messages, tools=offered)
                if not (message := reply.choices[0].message).tool_calls:
                    return message.content
                messages.append(message.model_dump(exclude_none=True))
                messages += await asyncio.gather(*map(answer, message.tool_calls))
        """,
}


def config(agent: str) -> dict[str, str]:
    return {"agents/fulfil.py": WORKFLOW, "foreign.py": FOREIGN_AGENTS[agent]}


def count_signals(heard: list[str]) -> dict[str, int]:
    """Every workflow is sent each of `SIGNALS`, in that order."""
    return {
        "signals lost": (Counter(SIGNALS) - Counter(heard)).total(),
        "signals doubled": (Counter(heard) - Counter(SIGNALS)).total(),
        "signals out of order": int(heard != sorted(heard, key=SIGNALS.index)),
    }
