from taskhand import Context, tool


@tool(idempotent=True)
async def echo(ctx: Context, text: str) -> str:
    """Say it back."""
    await ctx.emit("echoed", {"text": text})
    return f"echo {text}"


@tool
def explode(text: str) -> str:
    """Fail."""
    raise ValueError(text)


@tool(approval=True)
def pay(account: int, cents: int, note: str = "") -> str:
    """Send money."""
    return f"paid {cents} to {account}"
