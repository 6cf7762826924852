"""The OpenAPI schema: what FastAPI finds by itself, and the sections, the errors, scopes and examples."""

from fastapi import APIRouter, FastAPI
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute

from taskhand import __version__
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import ProblemDetails
from taskhand_api.access.auth import Needs

_INTRODUCTION = (
    "Bodies are JSON in UTF-8. A server that has `TASKHAND_ADMIN_KEY` needs `Authorization: Bearer KEY`, "
    "with the scope that a route names. An error is an RFC 9457 problem with a stable `code`. "
    "With the header `Taskhand-Tenant: NAME`, a key that has no tenant acts as that tenant's would. "
    "Ignore the fields and event types that you do not know."
)
_SECTIONS = {
    "jobs": "A job is one run of an agent on one input. A step is one of its model or tool calls.",
    "events": "What happens in a job or a conversation, as a list or as server-sent events.",
    "conversations": (
        "The history and state that a series of jobs share. The WebSocket at "
        "`/v1/conversations/{conversation_id}/ws` gives its events, and takes JSON-RPC 2.0 calls: "
        "`submit`, `steer`, `cancel`, `questions.list`, `questions.answer` and the agent's actions."
    ),
    "approvals": "Tool calls that wait for a person.",
    "questions and signals": "What a job waits for from outside: a person's answer, or a program's data.",
    "files": "Stored bytes: what a job is given, and what it makes.",
    "batches": "Many jobs from one file.",
    "evals": "Variants of an agent, scored on one file.",
    "schedules": "Jobs by the clock.",
    "fleet": "The agents and tools that workers have published, and those workers.",
    "versions": "An agent's definitions, and how its new jobs are split among them.",
    "memory": "What an agent remembers between jobs.",
    "usage": "Tokens and cost, by tenant, day, agent and model.",
    "stats": "The figures on the dashboard's overview.",
    "keys": "Keys with fewer rights than the admin key.",
    "tenants": "Your customers, each with jobs and data of its own.",
    "webhooks": "The calls to each `webhook_url`, and how they went.",
    "openai": "The OpenAI protocol, with agents as models. Its errors have OpenAI's shape.",
    "metrics": "For Prometheus.",
    "health": "For a supervisor or a load balancer.",
}
# Without one, a reference page makes up a value for every optional field, and the request is refused.
_HELLO = [{"role": "user", "content": "Hello"}]
_EXAMPLE_BODIES: dict[str, object] = {
    "submit_job": {"agent": "assistant", "input": "Hello"},
    "retry_job": {"max_steps": 40},
    "steer_job": {"content": "Keep it short."},
    "fork_job": {"from_step": "round:0/model", "instructions": "Answer in French."},
    "load_history": _HELLO,
    "replace_state": {"language": "French"},
    "update_state": {"language": "French"},
    "run_action": {},
    "mint_token": {"agent": "assistant"},
    "decide_approval": {"approve": True},
    "answer_question": {"answer": True},
    "send_signal": {"status": "paid"},
    "resume_batch": {},
    "set_batch_budget": {"budget_usd": 40},
    "put_schedule": {"agent": "assistant", "input": "Plan my day.", "cron": "0 9 * * mon-fri"},
    "add_knowledge": {"content": "The shop opens at nine."},
    "put_tenant": {"weight": 1},
    "put_secret": {"value": "an-example"},
    "set_traffic": {"0123456789ab": 90, "ba9876543210": 10},
    "create_key": {"name": "backend", "scopes": ["submit", "read"]},
    "create_chat_completion": {"model": "assistant", "messages": _HELLO},
    "create_response": {"model": "assistant", "input": "Hello"},
}


def describe(app: FastAPI, routers: list[APIRouter]) -> JsonObject:
    schema = get_openapi(
        title="taskhand",
        summary="Distributed workers for LLM agents.",
        description=_INTRODUCTION,
        version=__version__,
        tags=[{"name": name, "description": text} for name, text in _SECTIONS.items()],
        routes=app.routes,
    )
    schema["components"]["schemas"]["ProblemDetails"] = ProblemDetails.model_json_schema()
    schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    scopes = {
        route.name: [one.call.scope for one in route.dependant.dependencies if isinstance(one.call, Needs)]
        for router in routers
        for route in router.routes
        if isinstance(route, APIRoute)
    }
    for operations in schema["paths"].values():
        for operation in operations.values():
            if needed := scopes[operation["operationId"]]:
                operation["security"] = [{"key": needed}, {}]  # a server may ask for no key
                operation["description"] += f"\n\nScope: `{needed[0]}`."  # which Swagger UI does not show
            if (example := _EXAMPLE_BODIES.get(operation["operationId"])) is not None:
                operation["requestBody"]["content"]["application/json"]["example"] = example
    return schema
