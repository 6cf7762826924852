"""The names and shapes that users rely on."""

import jsonschema

from taskhand._core.schemas import jobs as schemas
from taskhand.testing import call


def test_documents_have_exactly_the_fields_of_their_schemas(stack):
    stack.model.script = [call("explode"), "Done"]
    accepted = stack.submit("handy", "Go")
    job = stack.wait(accepted)
    documents = {
        schemas.Job: [accepted, job, *stack.get("/v1/jobs")["data"]],
        schemas.Usage: [job["usage"], stack.steps(job)[0]["usage"]],
        schemas.Step: stack.steps(job),
        schemas.Event: stack.events(job),
        schemas.AgentInfo: stack.list("/v1/agents"),
        schemas.ToolInfo: stack.list("/v1/tools"),
        schemas.WorkerInfo: stack.list("/v1/workers"),
    }
    for schema, found in documents.items():
        assert found
        for document in found:
            assert document.keys() == schema.model_fields.keys()
            schema.model_validate(document)


def test_health_and_the_openapi_schema(stack):
    assert stack.get("/healthz") == {"status": "ok"}
    assert stack.get("/readyz") == {"status": "ok", "redis": "ok"}
    schema = stack.get("/openapi.json")
    answers = schema["paths"]["/v1/jobs"]["post"]["responses"]
    assert answers["202"]["content"]["application/json"]["schema"] == {"$ref": "#/components/schemas/Job"}
    assert "application/problem+json" in answers["4XX"]["content"]
    assert "code" in schema["components"]["schemas"]["ProblemDetails"]["required"]
    operations = {one["operationId"]: one for path in schema["paths"].values() for one in path.values()}
    assert [name for name, one in operations.items() if "description" not in one] == []
    assert {one["tags"][0] for one in operations.values()} == {tag["name"] for tag in schema["tags"]}
    assert {name for name, one in operations.items() if "security" not in one} == {
        "get_health",
        "get_readiness",
    }
    assert operations["decide_approval"]["security"] == [{"key": ["approve"]}, {}]
    for operation in operations.values():
        if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            jsonschema.validate(body["example"], body["schema"] | {"components": schema["components"]})
