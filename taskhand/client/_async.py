"""`AsyncClient`: its connection, approvals and agents."""

import uuid
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, Literal, Self

from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.admin import UsageGroup
from taskhand._core.schemas.jobs import AgentInfo, Approval, ToolInfo, WorkerInfo
from taskhand._core.schemas.versions import AgentTraffic, AgentVersion
from taskhand._core.settings import load_settings
from taskhand.client._admin import AsyncKeys, AsyncMemory, AsyncWebhooks
from taskhand.client._batches import AsyncBatches
from taskhand.client._conversation import AsyncConversation
from taskhand.client._evals import AsyncEvals
from taskhand.client._files import AsyncFiles
from taskhand.client._jobs import AsyncJobs
from taskhand.client._schedules import AsyncSchedules
from taskhand.client._session import Session, given, route
from taskhand.client._tenants import AsyncTenants
from taskhand.client._wire import AsyncWire, Wire

RETRY_SECONDS = 15
RECONNECT_SECONDS = 300


class AsyncClient(AsyncJobs):
    """A client of the taskhand API. Every failure is a `TaskhandError` with the server's code.

    `url` and `api_key` default to `TASKHAND_URL` and `TASKHAND_API_KEY`. A call that is safe to repeat is
    tried for `retry_seconds`; waits and streams bear an outage of `reconnect_seconds`. With `tenant`, the
    operator's key acts as one of that tenant's would.
    """

    _wire: Callable[..., Wire] = AsyncWire

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        tenant: str | None = None,
        retry_seconds: float = RETRY_SECONDS,
        reconnect_seconds: float = RECONNECT_SECONDS,
    ) -> None:
        if url is None or api_key is None:
            settings = load_settings()
            url = settings.url if url is None else url
            api_key = (settings.api_key or settings.admin_key) if api_key is None else api_key
        self._session = Session(self._wire, url, api_key, retry_seconds, reconnect_seconds, tenant)
        self.url = self._session.url
        self.batches = AsyncBatches(self._session)
        self.evals = AsyncEvals(self._session)
        self.files = AsyncFiles(self._session)
        self.keys = AsyncKeys(self._session)
        self.memory = AsyncMemory(self._session)
        self.schedules = AsyncSchedules(self._session)
        self.tenants = AsyncTenants(self._session)
        self.webhooks = AsyncWebhooks(self._session)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections. Jobs go on."""
        await self._session.wire.close()

    async def approvals(
        self, *, status: str = "pending", job_id: str | None = None, conversation_id: str | None = None
    ) -> list[Approval]:
        """The tool calls that wait for a person, or those of another `status`."""
        return await self._session.all(
            Approval, route("approvals"), status=status, job_id=job_id, conversation_id=conversation_id
        )

    async def approval(self, approval_id: str) -> Approval:
        """The approval as it stands."""
        return await self._session.fetch(Approval, "GET", route("approvals", approval_id))

    async def approve(
        self, approval_id: str, *, arguments: JsonObject | None = None, reason: str | None = None
    ) -> Approval:
        """Let the call run, with `arguments` in place of the model's. A second decision is a conflict."""
        return await self._decide(approval_id, given(approve=True, arguments=arguments, reason=reason))

    async def reject(self, approval_id: str, *, reason: str | None = None) -> Approval:
        """Refuse the call; the model sees `reason`. A second decision is a conflict."""
        return await self._decide(approval_id, given(approve=False, reason=reason))

    async def _decide(self, approval_id: str, decision: JsonObject) -> Approval:
        return await self._session.fetch(Approval, "POST", route("approvals", approval_id), json=decision)

    async def agents(self) -> list[AgentInfo]:
        """The agents that the key may use."""
        return await self._session.all(AgentInfo, route("agents"))

    async def agent(self, name: str) -> AgentInfo:
        """One agent, with its schemas and its load."""
        return await self._session.fetch(AgentInfo, "GET", route("agents", name))

    async def start_agent(self, name: str) -> AgentInfo:
        """Let a stopped agent's jobs run again."""
        return await self._session.fetch(AgentInfo, "POST", route("agents", name, "start"), repeatable=True)

    async def stop_agent(self, name: str) -> AgentInfo:
        """Make the agent's jobs wait until it is started."""
        return await self._session.fetch(AgentInfo, "POST", route("agents", name, "stop"), repeatable=True)

    async def versions(self, agent: str) -> list[AgentVersion]:
        """Newest first, each with its share of new jobs and the figures of its own."""
        return await self._session.all(AgentVersion, route("agents", agent, "versions"))

    async def version(self, agent: str, version: str) -> AgentVersion:
        """One version, with its `definition`."""
        return await self._session.fetch(AgentVersion, "GET", route("agents", agent, "versions", version))

    async def traffic(self, agent: str) -> dict[str, float] | None:
        """Percentages by version, or `None` if the newest takes all."""
        return (await self._session.fetch(AgentTraffic, "GET", route("agents", agent, "traffic"))).traffic

    async def set_traffic(self, agent: str, shares: Mapping[str, float]) -> None:
        """Split new jobs among versions, by percentages that add up to 100. It needs the scope `admin`."""
        await self._session.call("PUT", route("agents", agent, "traffic"), json=dict(shares))

    async def clear_traffic(self, agent: str) -> None:
        """Let the newest version take all again. It needs the scope `admin`."""
        await self._session.call("DELETE", route("agents", agent, "traffic"))

    async def tools(self) -> list[ToolInfo]:
        """The tools that the workers have."""
        return await self._session.all(ToolInfo, route("tools"))

    async def workers(self) -> list[WorkerInfo]:
        """The workers, with their load and the faults in their config folders."""
        return await self._session.all(WorkerInfo, route("workers"))

    async def usage(
        self,
        *,
        group_by: Sequence[Literal["tenant", "day", "agent", "model"]] | None = None,
        since: date | None = None,
        until: date | None = None,
        agent: str | None = None,
        model: str | None = None,
        tenant: str | None = None,
    ) -> list[UsageGroup]:
        """Model calls, tokens and cost, by day, agent and model. Days are in UTC, and both are included."""
        wanted = given(since=since, until=until, agent=agent, model=model, tenant=tenant)
        return await self._session.all(UsageGroup, route("usage"), group_by=group_by, **wanted)

    def conversation(self, id: str | None = None, *, agent: str | None = None) -> AsyncConversation:
        """A handle on a conversation, new or old. Without `agent`, it goes on with that of its last turn."""
        return AsyncConversation(self, str(uuid.uuid4()) if id is None else id, agent)

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, Any] | None = None,
        json: Any = None,
        content: bytes | Path | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Call any route, such as `/v1/jobs`, and return its JSON. A `Path` is uploaded as a stream."""
        return await self._session.call(
            method.upper(), path, params=params, json=json, content=content, headers=headers
        )

    def download(self, path: str, *, params: Mapping[str, Any] | None = None) -> AsyncGenerator[bytes]:
        """The body of any GET route, in pieces. Raises `UnavailableError` if it is cut short."""
        return self._session.download(path, params)
