"""The HTTP routes: a module for each kind of thing."""

from taskhand_api.adapters.openai import routes as openai
from taskhand_api.routes import approvals, batches, conversations, events, jobs, memory, socket, webhooks
from taskhand_api.routes.operations import dashboard, fleet, health, keys, metrics, stats, usage

# A request is tried against each in turn, so the busiest come first.
ROUTERS = [
    jobs.router,
    events.router,
    conversations.router,
    socket.router,
    approvals.router,
    batches.router,
    fleet.router,
    memory.router,
    usage.router,
    stats.router,
    keys.router,
    webhooks.router,
    openai.router,
    metrics.router,
    health.router,
    dashboard.router,
]
