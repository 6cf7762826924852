"""The support agent's tools, action and context provider, over a sample of orders."""

from typing import Any

from pydantic import Field
from schemas import Refund, SupportState

from taskhand import Context, ToolError, action, tool

ORDERS: dict[str, dict[str, Any]] = {
    "A-1001": {"item": "Desk lamp", "paid_cents": 4900, "status": "delivered"},
    "A-1002": {"item": "Notebooks, pack of 3", "paid_cents": 1250, "status": "in transit"},
    "A-1003": {"item": "Office chair", "paid_cents": 21900, "status": "delivered"},
}


def _order(state: SupportState, order_id: str) -> dict[str, Any]:
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}. An order's id looks like A-1001.")
    order = ORDERS[order_id]
    return {**order, "refundable_cents": order["paid_cents"] - state.refunded_cents(order_id)}


@tool(idempotent=True)
async def lookup_order(ctx: Context, order_id: str) -> dict[str, Any]:
    """Find an order: what it was, its status, and how much of it can be refunded."""
    return _order(ctx.state, order_id)


@tool(approval=True, idempotent=True)
async def refund(
    ctx: Context, order_id: str, cents: int = Field(gt=0, description="The amount, in cents.")
) -> str:
    """Send money back for an order."""

    def record(state: SupportState) -> SupportState:
        # The key is the same if this call runs again after a crash, so the refund counts once.
        # Give it to your payment provider too.
        if ctx.idempotency_key not in state.refunds:
            refundable = _order(state, order_id)["refundable_cents"]
            if cents > refundable:
                raise ToolError(f"Only {refundable} cents of {order_id} can be refunded.")
            state.refunds[ctx.idempotency_key] = Refund(order_id=order_id, cents=cents)
        return state

    await ctx.update_state(record)
    await ctx.emit("refund.sent", {"order_id": order_id, "cents": cents})
    return f"Refunded ${cents / 100:.2f} for order {order_id}."


@action(idempotent=True)
async def set_customer(ctx: Context, name: str = Field(max_length=100)) -> str:
    """Tell the agent who it is talking to."""
    await ctx.update_state(customer=name)
    return name


class Customer:
    title = "Customer"

    async def get_info(self, ctx: Context) -> str:
        return f"You are talking to {ctx.state.customer}." if ctx.state.customer else ""


customer = Customer()
