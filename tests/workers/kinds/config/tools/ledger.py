import asyncio
from pathlib import Path

from taskhand import Context, ToolError, tool


def _note(ctx, entry):
    with Path(ctx._settings.safe_dir, f"{ctx.job_id}.ledger").open("a") as ledger:
        ledger.write(f"{entry}\n")


@tool
def charge(ctx: Context, amount: float) -> float:
    """Take money."""
    if amount < 0:
        raise ToolError("No negative amounts.")
    _note(ctx, amount)
    return amount


@tool(approval=True)
def wire(ctx: Context, amount: float) -> str:
    """Send money."""
    _note(ctx, amount)
    return f"sent {amount:g}"


@tool
async def charge_and_hang(ctx: Context, amount: float) -> None:
    """Take money, and never return."""
    _note(ctx, amount)
    await asyncio.Event().wait()
