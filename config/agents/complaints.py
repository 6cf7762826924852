from uuid import UUID

from taskhand import Context, workflow


def issue_voucher(id: UUID, cents: int) -> str:  # your own code, such as a call to your shop
    return f"SORRY-{cents}-{id.hex[:6]}"


@workflow
async def complaints(ctx: Context, message: str) -> str:
    """Sorts a complaint, and offers a voucher."""
    ticket = await ctx.call_agent("triage", message)
    if await ctx.ask(f"Sorry for the {ticket['category']} trouble. Would a voucher help?", schema=bool):
        return f"Your voucher is {await ctx.step(issue_voucher, await ctx.uuid(), 500)}."
    return "A colleague will write to you."
