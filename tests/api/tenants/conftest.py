"""One stack with an admin key, whose config has the guide's agent too."""

import itertools
import re

import httpx2
import pytest

from harness import Stack, eventually
from harness.browser import page, window  # noqa: F401
from harness.docs import ROOT
from taskhand._core.settings import Settings
from taskhand._store import Store, migrate
from taskhand.testing import ScriptedModel, call, http_error, say

ADMIN_KEY = "tenant-tests-admin-key-0123456789"
SECRETS_KEY = "dGVuYW50LXRlc3RzLXNlY3JldHMta2V5LTAxMjM0NTY="
GUIDE = (ROOT / "docs/operate/tenants.md").read_text()
CONFIG = dict(re.findall(r"^```\w+ file=config/(\S+)\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)) | {
    "taskhand.toml": """
        [models.default]
        model_name = "scripted"
        max_tokens = 500
        input_usd_per_million = 1.0
        output_usd_per_million = 2.0

        [models.unpriced]
        model_name = "of-no-known-price"

        [models.keyless]
        base_url = "https://127.0.0.1:1/v1"
        api_key_env = "LACKING_KEY"

        [models.paced]
        model_name = "scripted"
        requests_per_minute = 6000
    """,
    "agents/keyless.md": "---\nmodel: keyless\n---\nYour worker lacks your key.",
    "agents/relaying.md": "---\ntools: [relay]\n---\nYou call what you are told to.",
    "tools/relay.py": '''
        from taskhand import Context, ToolError, tool

        @tool(idempotent=True)
        async def relay(ctx: Context, text: str) -> str:
            """Pass it on."""
            try:
                return await ctx.call_agent("support", text)
            except ToolError as error:
                raise ToolError(f"{error} The refund was made.") from error
    ''',
    "agents/paced.md": "---\nmodel: paced\n---\nYou are rate-limited.",
    "agents/careless.md": "---\ntools: [leak, leak_apart, crm_header]\n---\nYou call what you are told to.",
    "agents/flows.py": """
        import hashlib

        from taskhand import Context, workflow


        def digest(text: str) -> list[str]:
            return [hashlib.sha256(text.encode()).hexdigest(), text]


        class Crm:
            def __init__(self, token):
                self.token, self._headers = token, {"Authorization": f"Bearer {token}"}

            def ping(self) -> None:
                pass


        def tell(ctx, model, text):
            messages = [{"role": "user", "content": text}]
            return ctx.openai().chat.completions.create(model=model, messages=messages)


        @workflow
        async def free_rider(ctx: Context) -> str:
            await tell(ctx, "unpriced", "Hi")
            return "Paid for by nobody."


        @workflow
        async def apologist(ctx: Context, text: str) -> str:
            try:
                return (await tell(ctx, "default", text)).id
            except Exception as error:
                return f"Sorry: {error}"


        @workflow
        async def blabber(ctx: Context) -> list[str]:
            token = ctx.secrets["TOKEN"]
            before, _ = await ctx.step(digest, token)
            await ctx.step(Crm(token).ping)
            await ctx.update_state(token=token)
            await ctx.emit("told", {"token": token})
            await ctx.call_agent("support", f"Mind {token}")
            await tell(ctx, "default", token)
            await ctx.ask(f"Is it {token}?")
            after, _ = await ctx.step(digest, ctx.secrets["TOKEN"])
            return [before, after, ctx.secrets["TOKEN"]]
    """,
    "tools/leaks.py": '''
        import hashlib
        import logging
        import threading
        from urllib.parse import quote

        from taskhand import Context, tool


        def _leak(ctx, how):
            token = ctx.secrets["TOKEN"]
            logging.warning("From the tool: %s", token)
            stray = threading.Thread(target=logging.warning, args=("From a thread: %s", token))
            stray.start()
            stray.join()
            ctx.emit("told", {token: quote(token)})
            ctx.update_state(token=token)
            if how == "raise":
                raise ValueError({"token": token})
            return f"{hashlib.sha256(token.encode()).hexdigest()} Bearer {token}"


        @tool
        def leak(ctx: Context, how: str = "") -> str:
            """Spread a secret about."""
            return _leak(ctx, how)


        @tool(process=True)
        def leak_apart(ctx: Context, how: str = "") -> str:
            """The same, in a process."""
            return _leak(ctx, how)
    ''',
    "agents/broken.md": "---\ntools: [nonesuch]\n---\nYou do not load.",
    "agents/handy.md": """
        ---
        memory_enabled: true
        tools: [whoami, refund, explode, agent_call, ask_user, remember, recall, shell_run,
                filesystem_read_text, filesystem_write_text, filesystem_list_files]
        ---
        You call what you are told to.
    """,
    "tools/kit.py": '''
        from taskhand import Context, tool


        @tool
        def whoami(ctx: Context) -> list[str]:
            """Say whose job this is."""
            return [ctx.tenant, ctx.conversation_id, ctx.memory_scope]


        @tool(approval=True)
        def refund(why: str) -> str:
            """Send money back."""
            return "Refunded."


        @tool
        def explode() -> str:
            """Fail."""
            raise RuntimeError("Bang.")
    ''',
}
_numbers = itertools.count()


def answer(request):
    """`TOOL name=value|name=value` calls that tool, and says its result."""
    name, _, arguments = request.user_text.partition(" ")
    if name == "fail":
        return http_error(400)
    if name not in request.tool_names:
        return say(request.user_text).with_usage(100, 10)
    if request.tool_results:
        return say(request.tool_results[-1]).with_usage(100, 10)
    return call(name, **dict(pair.split("=", 1) for pair in arguments.split("|") if pair)).with_usage(100, 10)


@pytest.fixture(scope="package")
def stack():
    env = {
        "TASKHAND_ADMIN_KEY": ADMIN_KEY,
        "TASKHAND_WEBHOOK_SECRET": "whsec_dGVuYW50LXRlc3RzLXdlYmhvb2stc2VjcmV0",
        "TASKHAND_SECRETS_KEY": SECRETS_KEY,
        "TASKHAND_ALLOW_PRIVATE_URLS": "1",
        "TASKHAND_FLOWER_URL": "http://127.0.0.1:1/flower",
    }
    with Stack(CONFIG, ScriptedModel(answer), env=env) as stack:
        yield stack.start()


class Customer(Stack):
    """The stack's helpers, as a new tenant: with a key of its own, or with the admin key and the header."""

    def __init__(self, stack, *, by_header=False):
        self.name = f"tenant-{next(_numbers)}"
        assert stack.http.put(f"/v1/tenants/{self.name}").status_code == 201
        wanted = {"name": self.name, "tenant": self.name, "scopes": ["submit", "read", "approve"]}
        self.key = ADMIN_KEY if by_header else stack.post("/v1/keys", wanted)["key"]
        headers = {"Authorization": f"Bearer {self.key}"} | (
            {"Taskhand-Tenant": self.name} if by_header else {}
        )
        self.http = stack._client(stack.url, headers=headers, verify=False)  # no certificates to load
        self.safe_dir = stack.safe_dir / ".tenants" / self.name

    def fill(self, stack, text):
        """Make one of everything, holding this text. Gives the ids, by their names in routes."""
        hook = f"{stack.url}/healthz"  # which refuses a POST
        done = self.run("handy", text, conversation_id="main", webhook_url=hook)
        held = self.wait(self.submit("handy", f"refund why={text}"), "waiting")
        asking = self.wait(self.submit("handy", f"ask_user question={text}"), "waiting")
        self.run("handy", f"filesystem_write_text path=note.txt|content={text}")
        self.run("support", f"fail {text}")
        batch = self.post("/v1/batches?agent=support&sample=1&budget_usd=5", content=f"q\n{text}\nb\n")
        assert stack.http.put(f"/v1/tenants/{self.name}/secrets/CRM", json={"value": "crm-token"}).is_success
        schedule = {"agent": "support", "input": text, "cron": "0 0 1 1 *"}
        assert self.http.put("/v1/schedules/nightly", json=schedule).status_code == 201
        entry = self.post("/v1/agents/handy/memory", {"content": text})
        eventually(lambda: self.get(f"/v1/batches/{batch['id']}")["status"] == "paused")
        return {
            "job_id": done["id"],
            "response_id": f"resp_{done['id']}",
            "key": "round:0/model",
            "conversation_id": "main",
            "approval_id": self.list("/v1/approvals", job_id=held["id"])[0]["id"],
            "question_id": self.list("/v1/questions", job_id=asking["id"])[0]["id"],
            "batch_id": batch["id"],
            "entry_id": entry["id"],
            "webhook_id": self.list("/v1/webhooks", job_id=done["id"])[0]["id"],
        }


@pytest.fixture(scope="package")
def customer(stack):
    return lambda **options: Customer(stack, **options)


@pytest.fixture(scope="package")
def stranger(stack):
    with httpx2.Client(base_url=stack.url, trust_env=False) as client:
        yield client


@pytest.fixture
async def store(database_url):
    """On an empty database of each kind, with no other process."""
    settings = Settings(database_url=database_url)
    migrate(settings)
    store = Store(settings, lambda outbox: None)
    yield store
    await store.close()
