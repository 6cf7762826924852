"""/a2a/{agent}, through the protocol's own client."""

import asyncio
import base64
import itertools
import json
import subprocess
import sys
import threading
import uuid
from pathlib import Path

import pytest
from cryptography.fernet import Fernet

from harness import Stack, clean_environment, eventually
from harness.docs import examples
from harness.receiver import Receiver
from taskhand.testing import ScriptedModel, call, http_error, say

sdk = pytest.importorskip("a2a.client")
types = pytest.importorskip("a2a.types")
errors = pytest.importorskip("a2a.utils.errors")
httpx = pytest.importorskip("httpx")
proto = pytest.importorskip("google.protobuf.json_format")

ADMIN_KEY = "a2a-tests-admin-key-0123456789"
SECRETS_KEY = Fernet.generate_key().decode()
CONFIG = {
    "taskhand.toml": '[models.default]\nmodel_name = "scripted"',
    "agents/assistant.md": "---\ndescription: Repeats.\ntools: [ask_user, look]\n---\nYou repeat.",
    "tools/look.py": '''
        from taskhand import tool


        @tool
        def look() -> str:
            """Look it up."""
            return "Found."
    ''',
    "agents/flows.py": '''
        import asyncio

        from pydantic import BaseModel

        from taskhand import Context, workflow


        class Order(BaseModel):
            number: int
            item: str


        @workflow
        async def orders(ctx: Context, order: Order) -> Order:
            """Takes an order."""
            return Order(number=order.number + 1, item=ctx.context.get("message", order.item))


        @workflow
        async def refunds(ctx: Context, text: str) -> list:
            return await asyncio.gather(ctx.ask("Pay?", schema=bool), ctx.ask("To whom?"))


        @workflow
        async def boss(ctx: Context, text: str) -> str:
            return await ctx.call_agent("assistant", "ask")


        @workflow
        async def shouter(ctx: Context, text: str | None = None) -> list[str]:
            await ctx.ask("Ready?")
            for file in ctx.files:
                await ctx.save_file(f"loud-{file.name}", (await ctx.read_file(file.id)).upper())
            return [file.media_type for file in ctx.files]


        @workflow
        async def direct(text: str) -> dict:
            part = {"data": int(text)} if text.isdigit() else {"text": text}
            return {"role": "ROLE_AGENT", "parts": [part]}
    ''',
}
_numbers = itertools.count()
_released = threading.Event()
_failed = set()


def answer(request):
    text = request.user_text
    if request.tool_results:
        return say(f"So: {request.tool_results[-1]}")
    if text == "ask":
        return call("ask_user", question="Which?")
    if text.startswith("fail") and text not in _failed:
        _failed.add(text)
        return http_error(400)
    if text == "hold":
        _released.wait(60)
    return say(text)


@pytest.fixture(scope="module")
def stack():
    env = {
        "TASKHAND_ADMIN_KEY": ADMIN_KEY,
        "TASKHAND_WEBHOOK_SECRET": "whsec_" + "a" * 32,
        "TASKHAND_SECRETS_KEY": SECRETS_KEY,
        "TASKHAND_ALLOW_PRIVATE_URLS": 1,
        "TASKHAND_LOG_LEVEL": "DEBUG",
    }
    with Stack(CONFIG, ScriptedModel(answer), env=env) as stack:
        yield stack.start()


class Company:
    """A new tenant, which hires agents with a key of its own."""

    def __init__(self, stack, **rights):
        self.stack, self.name = stack, f"company-{next(_numbers)}"
        stack.http.put(f"/v1/tenants/{self.name}")
        wanted = {"name": self.name, "tenant": self.name, "scopes": ["submit", "read"]}
        self.key = stack.post("/v1/keys", wanted | rights)["key"]
        self.headers = {"Authorization": f"Bearer {self.key}", "A2A-Version": "1.0"}
        self.http = httpx.AsyncClient(headers=self.headers, timeout=60, trust_env=False, verify=False)

    async def hire(self, agent="assistant", streaming=False):
        config = sdk.ClientConfig(httpx_client=self.http, streaming=streaming)
        return await sdk.create_client(f"{self.stack.url}/a2a/{agent}", config)

    def rpc(self, method, params, agent="assistant"):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.stack.http.post(f"/a2a/{agent}", json=body, headers=self.headers)


@pytest.fixture
async def company(stack):
    made = []
    yield lambda **rights: made.append(Company(stack, **rights)) or made[-1]
    for one in made:
        await one.http.aclose()


def message(*parts, **fields):
    parts = [{"text": part} if isinstance(part, str) else part for part in parts]
    return {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts} | fields


def request(message, **configuration):
    return proto.ParseDict({"message": message, "configuration": configuration}, types.SendMessageRequest())


async def collect(stream):
    return [proto.MessageToDict(item) async for item in stream]


async def send(agent, message, **configuration):
    [reply] = await collect(agent.send_message(request(message, **configuration)))
    return reply["task"]


async def get(agent, id, **more):
    return proto.MessageToDict(await agent.get_task(types.GetTaskRequest(id=id, **more)))


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def output(task):
    [part] = next(one for one in task["artifacts"] if one["artifactId"] == "output")["parts"]
    return part.get("text", part.get("data"))


def said(task):
    return task["status"]["message"]["parts"][0]["text"]


def test_the_guides_example(stack, company):
    env = clean_environment() | {"TASKHAND_URL": stack.url, "TASKHAND_API_KEY": company().key}
    [example] = examples("docs/connect/a2a.md", "python")
    done = subprocess.run([sys.executable, "-c", example], env=env, capture_output=True, text=True)
    assert done.stdout == "Hello\n", done.stderr


async def test_the_card_follows_from_the_description_and_the_schemas(stack, company):
    path, one = "/a2a/orders/.well-known/agent-card.json", company()
    card = await sdk.A2ACardResolver(one.http, f"{stack.url}/a2a/orders").get_agent_card()
    agent = stack.get("/v1/agents/orders")
    assert (card.name, card.description, card.version) == ("orders", "Takes an order.", agent["version"])
    assert card.supported_interfaces[0].url == f"{stack.url}/a2a/orders"
    assert card.security_schemes["key"].http_auth_security_scheme.scheme == "Bearer"
    assert card.capabilities.streaming and card.capabilities.push_notifications
    assert proto.MessageToDict(card.capabilities.extensions[0].params)["input"] == agent["input_schema"]
    proxied = stack.http.get(path, headers={"X-Forwarded-Proto": "https", "X-Forwarded-Host": "shop.test"})
    assert proxied.json()["supportedInterfaces"][0]["url"] == "https://shop.test/a2a/orders"
    etag = stack.http.get(path).headers["etag"]
    assert stack.http.get(path, headers={"If-None-Match": etag}).status_code == 304
    assert stack.http.get(path, headers={"Authorization": ""}).status_code == 401
    assert stack.http.get(path.replace("orders", "nobody")).json()["code"] == "unknown_agent"


async def test_a_task_is_a_job_and_a_context_its_conversation(stack, company):
    agent, first = await company().hire(), message("Hello", "there", metadata={"order": 7})
    task = await send(agent, first)
    assert (state(task), output(task)) == ("COMPLETED", "Hello\n\nthere")
    assert task["history"][0]["messageId"] == first["messageId"]
    assert await get(agent, task["id"]) == task
    assert "history" not in await get(agent, task["id"], history_length=0)
    assert stack.job(task["id"])["metadata"] == {"order": 7, "a2a_message_id": first["messageId"]}
    following = await send(agent, message("Again", contextId=task["contextId"]))
    assert stack.job(following["id"])["conversation_id"] == task["contextId"]
    assert "Hello" in json.dumps(stack.model.requests[-1].messages)
    with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
        await send(agent, message("More", taskId=task["id"]))


async def test_a_repeated_message_is_paid_for_once(stack, company):
    agent, same, calls = await company().hire(), message("Once"), len(stack.model.requests)
    tasks = await asyncio.gather(*(send(agent, same) for _ in range(5)))
    assert [*tasks, await send(agent, same)] == [tasks[0]] * 6
    assert len(stack.model.requests) == calls + 1
    assert output(await send(agent, same | {"parts": [{"text": "Other"}]})) == "Other"
    assert (await send(await company().hire(), same))["id"] != tasks[0]["id"]


async def test_data_goes_in_and_out_exactly(company):
    one = company()
    agent, order = await one.hire("orders"), {"data": {"number": 3, "item": "tea"}}
    assert output(await send(agent, message(order))) == {"number": 4, "item": "tea"}
    assert output(await send(agent, message("Hurry", order)))["item"] == "Hurry"
    long = message({"data": {"number": 2**60 + 1, "item": "tea"}})
    task = one.rpc("SendMessage", {"message": long}, "orders").json()["result"]["task"]
    assert json.loads(output(task))["number"] == 2**60 + 2
    with pytest.raises(errors.InvalidParamsError, match="number"):
        await send(agent, message({"data": {"item": "tea"}}))


async def test_an_output_that_is_a_message_is_a_direct_reply(company):
    [reply] = await collect((await company().hire("direct")).send_message(request(message("Hi"))))
    assert reply["message"]["parts"] == [{"text": "Hi"}]
    assert str(2**60 + 1) in output(await send(await company().hire("direct"), message(str(2**60 + 1))))


async def test_questions_are_asked_in_turn_and_a_repeated_answer_answers_no_other(company):
    agent = await company().hire("refunds")
    task = await send(agent, message("Refund"))
    assert (state(task), said(task)) == ("INPUT_REQUIRED", "Pay?")
    assert task["status"]["message"]["parts"][1]["data"] == {"type": "boolean"}
    with pytest.raises(errors.InvalidParamsError, match="does not fit"):
        await send(agent, message("Perhaps", taskId=task["id"]))
    with pytest.raises(errors.InvalidParamsError, match="context"):
        await send(agent, message("Yes", taskId=task["id"], contextId="another"))
    yes, who = message("Yes", taskId=task["id"]), message("Ann", contextId=task["contextId"])
    assert [said(await send(agent, yes)) for _ in range(2)] == ["To whom?"] * 2
    for again in (who, who, yes):
        done = await send(agent, again)
        assert (done["id"], output(done)) == (task["id"], [True, "Ann"])
    texts = [one["parts"][0]["text"] for one in done["history"]]
    assert texts == ["Refund", "Pay?", "To whom?", "Yes", "Ann"]
    assert done["history"][3]["messageId"] == yes["messageId"]
    assert (await get(agent, task["id"], history_length=2))["history"] == done["history"][-2:]


def joined(events):
    text = ""
    for update in (event["artifactUpdate"] for event in events if "artifactUpdate" in event):
        text = (text if update.get("append") else "") + update["artifact"]["parts"][0]["text"]
    return text


def states(events):
    return [state(one) for event in events if (one := event.get("task") or event.get("statusUpdate"))]


async def test_a_stream_stops_at_a_question_and_a_subscription_only_at_the_end(company):
    agent = await company().hire(streaming=True)
    events = await collect(agent.send_message(request(message("ask"))))
    assert states(events)[-1] == "INPUT_REQUIRED"
    task_id = events[0]["task"]["id"]
    watching = agent.subscribe(types.SubscribeToTaskRequest(id=task_id))
    assert (await anext(watching)).task.status.message.parts[0].text == "Which?"
    await collect(agent.send_message(request(message("The red one", taskId=task_id))))
    events = await collect(watching)
    assert (states(events), joined(events)) == (["WORKING", "COMPLETED"], "So: The red one")
    assert events[-2]["artifactUpdate"]["lastChunk"]
    with pytest.raises(errors.UnsupportedOperationError):
        await collect(agent.subscribe(types.SubscribeToTaskRequest(id=task_id)))


async def test_files_come_in_as_bytes_or_addresses_once(stack, company):
    one = company()
    agent, raw = await one.hire(), {"raw": base64.b64encode(b"first words").decode(), "filename": "a.txt"}
    with Receiver() as site:
        site.files["/b.csv"] = ("text/csv", b"second,words")
        both = message("Read", raw, {"url": f"{site.url}/b.csv"})
        task = await send(agent, both)
        assert (await send(agent, both), site.gets) == (task, ["/b.csv"])
        with pytest.raises(errors.InvalidParamsError, match="answered 404"):
            await send(agent, message({"url": f"{site.url}/gone"}))
    seen = json.dumps(stack.model.requests[-1].messages)
    assert ("first words" in seen, "second,words" in seen) == (True, True)
    _, *given = task["history"][0]["parts"]
    assert [(part["filename"], part["mediaType"]) for part in given] == [
        ("a.txt", "text/plain"),
        ("b.csv", "text/csv"),
    ]
    passed_on = await send(agent, message("Again", given[0]))
    assert stack.job(passed_on["id"])["files"] == stack.job(task["id"])["files"][:1]
    with pytest.raises(errors.InvalidParamsError, match="no file"):
        await send(await company().hire(), message("Theirs", given[0]))


async def test_saved_files_go_out_as_artifacts(company):
    one = company()
    agent, streaming = await one.hire("shouter"), await one.hire("shouter", streaming=True)
    task = await send(agent, message({"raw": base64.b64encode(b"quiet").decode(), "filename": "a.txt"}))
    watching = streaming.subscribe(types.SubscribeToTaskRequest(id=task["id"]))
    await anext(watching)
    result, file = (await send(agent, message("Yes", taskId=task["id"])))["artifacts"]
    assert (result["parts"][0]["data"], file["name"]) == (["text/plain"], "loud-a.txt")
    updates = [event["artifactUpdate"] for event in await collect(watching) if "artifactUpdate" in event]
    assert [update["artifact"] for update in updates] == [file, result]
    assert (await one.http.get(file["parts"][0]["url"])).content == b"QUIET"
    assert (await company().http.get(file["parts"][0]["url"])).status_code == 404


async def test_a_sub_agents_question_is_the_tasks(company):
    agent = await company().hire("boss")
    task = await send(agent, message("Go"))
    assert output(await send(agent, message("Blue", taskId=task["id"]))) == "So: Blue"


async def test_a_working_task_is_steered_once_and_outlives_the_api(stack, company):
    one = company()
    agent, streaming = await one.hire(), await one.hire(streaming=True)
    stream = streaming.send_message(request(message("hold")))
    task = (await anext(stream)).task
    eventually(lambda: stack.model.requests[-1].user_text == "hold")
    waiting = await send(agent, message("Next", contextId=task.context_id), returnImmediately=True)
    assert (state(waiting), state(await get(agent, task.id))) == ("SUBMITTED", "WORKING")
    steer = message("Shorter", taskId=task.id)
    for _ in range(2):
        await send(agent, steer, returnImmediately=True)
    stack.api.kill()
    with pytest.raises(sdk.A2AClientError):
        await collect(stream)
    stack.start_api()
    stack.wait_ready()
    watching = streaming.subscribe(types.SubscribeToTaskRequest(id=waiting["id"]))
    await anext(watching)
    _released.set()
    events = await collect(watching)
    assert (states(events), joined(events)) == (["WORKING", "COMPLETED"], "Next")
    assert json.dumps(stack.model.requests[-1].messages).count('"user", "content": "Shorter"') == 1


async def test_a_subscription_ends_with_its_key(stack, company):
    one = company()
    agent = await one.hire(streaming=True)
    task = (await collect(agent.send_message(request(message("ask")))))[0]["task"]
    left, watching = (agent.subscribe(types.SubscribeToTaskRequest(id=task["id"])) for _ in range(2))
    await asyncio.gather(anext(left), anext(watching))
    await left.aclose()
    assert stack.http.delete(f"/v1/keys/{one.name}").is_success
    with pytest.raises(sdk.A2AClientError):
        await collect(watching)
    assert one.rpc("GetTask", {"id": task["id"]}).status_code == 401
    assert "Traceback" not in stack.api.log


async def test_cancel(company):
    agent = await company().hire()
    asking, done = await send(agent, message("ask")), await send(agent, message("Hi"))
    cancelled = await agent.cancel_task(types.CancelTaskRequest(id=asking["id"]))
    assert cancelled.status.state == types.TaskState.TASK_STATE_CANCELED
    with pytest.raises(errors.TaskNotCancelableError):
        await agent.cancel_task(types.CancelTaskRequest(id=done["id"]))


async def test_a_failed_task_stays_failed_and_its_retry_is_another(stack, company):
    agent, first = await company().hire(), message("fail once")
    task = await send(agent, first)
    assert state(task) == "FAILED"
    assert task["status"]["message"]["metadata"]["code"] == stack.job(task["id"])["error"]["code"]
    stack.wait(stack.post(f"/v1/jobs/{task['id']}/retry", {}))
    assert await send(agent, first) == task | {"metadata": {"retried_as": f"{task['id']}.2"}}
    assert output(await get(agent, f"{task['id']}.2")) == "fail once"
    for wrong in (".0", ".1", ".02", ".3", "\x00"):
        with pytest.raises(errors.TaskNotFoundError):
            await get(agent, task["id"] + wrong)


async def test_a_list_has_the_last_changed_first(stack, company):
    one = company()
    agent = await one.hire()
    answered, asking = [await send(agent, message("ask")) for _ in range(2)]
    done = await send(agent, message("Hi"))
    await send(agent, message("Red", taskId=answered["id"]))
    await send(await one.hire("boss"), message("Not this agent's"))
    stack.run("assistant", "Not a task", headers=one.headers)

    async def listed(**filters):
        ids, token = [], ""
        while True:
            wanted = proto.ParseDict(filters | {"pageSize": 2, "pageToken": token}, types.ListTasksRequest())
            page = await agent.list_tasks(wanted)
            assert all(bool(task.artifacts) == ("includeArtifacts" in filters) for task in page.tasks)
            ids += [task.id for task in page.tasks]
            if not (token := page.next_page_token):
                assert page.total_size == len(ids)
                return ids

    assert await listed() == [answered["id"], done["id"], asking["id"]]
    assert await listed(status="TASK_STATE_INPUT_REQUIRED") == [asking["id"]]
    assert await listed(contextId=done["contextId"], includeArtifacts=True) == [done["id"]]
    assert await listed(statusTimestampAfter=done["status"]["timestamp"]) == [answered["id"], done["id"]]
    with pytest.raises(errors.InvalidParamsError, match="pageToken"):
        await agent.list_tasks(types.ListTasksRequest(page_token="bm8="))


async def test_keys_and_tenants_apply(stack, company):
    one, other = company(), company()
    task = await send(await one.hire(), message("ask", contextId="main"))
    assert stack.job(task["id"])["tenant"] == one.name
    ids = {"id": task["id"], "taskId": task["id"], "url": stack.url}
    ids["message"] = message("Mine", taskId=task["id"])
    pushes = (f"{verb}TaskPushNotificationConfig" for verb in ("Create", "Get", "Delete"))
    for method in (
        *("GetTask", "CancelTask", "SubscribeToTask", "SendMessage", "SendStreamingMessage"),
        *(*pushes, "ListTaskPushNotificationConfigs"),
    ):
        assert other.rpc(method, ids).json()["error"]["code"] == -32001, method
        assert one.rpc(method, ids, "orders").json()["error"]["code"] == -32001, method
    assert other.rpc("ListTasks", {"contextId": "main"}).json()["result"]["totalSize"] == 0
    assert other.rpc("ListTasks", {"tenant": one.name}).json()["error"]["code"] == -32602
    assert output(await send(await other.hire(), message("Mine", contextId="main"))) == "Mine"
    assert state(await get(await one.hire(), task["id"])) == "INPUT_REQUIRED"
    assert company(agents=["orders"]).rpc("ListTasks", {}).status_code == 403
    assert company(scopes=["submit"]).rpc("ListTasks", {}).status_code == 403
    assert company(scopes=["read"]).rpc("SendMessage", {"message": message("Hi")}).status_code == 403


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (message(), "parts"),
        (message({}), "needs"),
        (message(""), "nothing to answer"),
        (message({"raw": "data:text/plain;base64,SGVsbG8="}), "base64"),
        (message("Hi", role="ROLE_AGENT"), "ROLE_USER"),
        (message("Hi", contextId="a/b"), "conversation_id"),
    ],
    ids=["no parts", "empty part", "empty text", "data URL", "role", "context"],
)
async def test_a_bad_message_is_told_why(company, sent, cause):
    error = company().rpc("SendMessage", {"message": sent}).json()["error"]
    assert (error["code"], cause in json.dumps(error)) == (-32602, True), error


def pushed(receiver, count):
    return [json.loads(body)["statusUpdate"] for _, body in receiver.wait(count)]


async def test_a_push_tells_of_each_question_and_the_end(stack, company):
    agent = await company().hire("refunds")
    with Receiver() as receiver:
        authentication = {"scheme": "Bearer", "credentials": "hush-credentials"}
        config = {"url": receiver.url, "token": "hush-token", "authentication": authentication}
        first = message("Refund")
        for _ in range(2):
            task = await send(agent, first, taskPushNotificationConfig=config)
        for count, reply in enumerate(("Yes", "Ann"), 1):
            pushed(receiver, count)
            await send(agent, message(reply, taskId=task["id"]))
        *questions, end = pushed(receiver, 3)
    assert [said(one) for one in questions] == ["Pay?", "To whom?"]
    assert end == {
        "contextId": task["contextId"],
        "taskId": task["id"],
        "status": (await get(agent, task["id"]))["status"],
    }
    for headers, body in receiver.posts:
        proto.Parse(body, types.StreamResponse())
        assert headers["authorization"] == "Bearer hush-credentials"
        assert headers["x-a2a-notification-token"] == "hush-token"
    listed = await agent.list_task_push_notification_configs(
        types.ListTaskPushNotificationConfigsRequest(task_id=task["id"])
    )
    assert [one.url for one in listed.configs] == [receiver.url]
    stored = b"".join(path.read_bytes() for path in Path(stack.folder).glob("taskhand.db*"))
    assert receiver.url.encode() in stored
    assert "hush-" not in f"{stored} {listed} {stack.api.log} {stack.workers[-1].log}"


async def test_a_push_survives_its_worker_and_a_new_key_but_not_its_deletion(stack, company):
    agent = await company().hire()
    task = await send(agent, message("ask"))
    with Receiver() as kept, Receiver() as deleted:
        for name, receiver in (("kept", kept), ("deleted", deleted)):
            receiver.status = 503
            ids = {"task_id": task["id"], "id": name}
            config = types.TaskPushNotificationConfig(**ids, url=receiver.url, token=name)
            await agent.create_task_push_notification_config(config)
        await agent.cancel_task(types.CancelTaskRequest(id=task["id"]))
        eventually(lambda: all(one["attempts"] for one in stack.list("/v1/webhooks", job_id=task["id"])))
        stack.workers[-1].kill()
        await agent.delete_task_push_notification_config(types.DeleteTaskPushNotificationConfigRequest(**ids))
        with pytest.raises(errors.TaskNotFoundError):
            await agent.get_task_push_notification_config(types.GetTaskPushNotificationConfigRequest(**ids))
        new_key, kept.status = Fernet.generate_key().decode(), 204
        assert stack.spawn("rekey", env={"TASKHAND_SECRETS_KEY": f"{new_key},{SECRETS_KEY}"}).wait() == 0
        worker = stack.start_worker(env={"TASKHAND_SECRETS_KEY": new_key})
        eventually(
            lambda: [one["status"] for one in stack.list("/v1/webhooks", job_id=task["id"])] == ["delivered"]
        )
    assert kept.posts[-1][0]["x-a2a-notification-token"] == "kept"
    assert state(pushed(kept, 2)[-1]) == "CANCELED"
    worker.kill()
    stack.start_worker()


async def test_a_bad_push_configuration_starts_no_job(stack, company):
    one = company()
    for config in ({"url": "ftp://127.0.0.1"}, {"url": stack.url, "token": "a\r\nb: c"}):
        with pytest.raises(errors.InvalidParamsError):
            await send(await one.hire(), message("Hi"), taskPushNotificationConfig=config)
    assert stack.list("/v1/jobs", tenant=one.name) == []


async def test_by_default_no_address_may_be_private_and_no_credential_unencrypted(stack, company):
    one = company()

    def restart(**env):
        stack.api.kill()
        stack.start_api(env=env)
        stack.wait_ready()

    with Receiver() as site:
        pushing = {
            "message": message("Hi"),
            "configuration": {"taskPushNotificationConfig": {"url": site.url}},
        }
        restart(TASKHAND_ALLOW_PRIVATE_URLS=None)
        for params in (pushing, {"message": message({"url": site.url})}):
            assert "not a public address" in one.rpc("SendMessage", params).json()["error"]["message"]
        restart(TASKHAND_SECRETS_KEY=None)
        assert one.rpc("SendMessage", pushing).json()["error"]["code"] == -32003
        assert not stack.get("/a2a/assistant/.well-known/agent-card.json")["capabilities"][
            "pushNotifications"
        ]
        assert (site.gets, site.posts, stack.list("/v1/jobs", tenant=one.name)) == ([], [], [])
    restart()
