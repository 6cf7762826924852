"""/v1/approvals"""

from typing import Literal

from fastapi import Response

from taskhand._core.schemas.jobs import Approval, Decision, Page
from taskhand._store.jobs.waiting import approvals
from taskhand._store.records.documents import approval_document
from taskhand_api.access import routing
from taskhand_api.access.auth import Approver, Reader
from taskhand_api.access.names import ConversationFilter
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, Filter, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.jobs import control
from taskhand_api.services import Api

router = routing.router("/v1/approvals", "approvals")


@router.get("", response_model=Page[Approval])
async def list_approvals(
    api: Api,
    caller: Reader,
    status: Literal["pending", "approved", "rejected", "expired", "cancelled"] = "pending",
    job_id: Filter = None,
    conversation_id: ConversationFilter = None,
    order: Literal["asked", "decided"] = "asked",
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Oldest first; or, in the order `decided`, the latest decision first."""
    found, more = await api.store.read(
        approvals.page,
        status=status,
        job_id=job_id,
        conversation_id=conversation_id,
        agents=caller.agents,
        after=cursor,
        limit=limit,
        by_decision=order == "decided",
    )
    return page([approval_document(approval) for approval in found], limit, more=more)


@router.get("/{approval_id}", response_model=Approval)
async def get_approval(api: Api, caller: Reader, approval_id: str) -> Response:
    """The call, and the decision if there is one."""
    approval = await api.store.read(approvals.get, approval_id)
    await control.find_job(api, caller, approval.job_id)
    return Json(approval_document(approval))


@router.post("/{approval_id}", response_model=Approval)
async def decide_approval(api: Api, caller: Approver, approval_id: str, decision: Decision) -> Response:
    """Approve the call, perhaps with other arguments, or reject it with a reason that the model sees."""
    return Json(approval_document(await control.decide_approval(api, caller, approval_id, decision)))
