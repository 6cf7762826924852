"""Loading a worker's config folder, and readying its agents' specs for publication."""

import logging
import sys
from collections.abc import Sequence

from taskhand._agent import Agent
from taskhand._core import logs
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._loading import load_project
from taskhand._loading.project import Project
from taskhand_workers.builtins import BUILTIN_TOOLS
from taskhand_workers.models import pricing
from taskhand_workers.models.exchange import ModelError
from taskhand_workers.run.host import Host

log = logging.getLogger(__name__)


def load(settings: Settings, *, report: bool = True, more: Sequence[Agent] = ()) -> Project:
    """A broken file is reported and left out; the other agents still run."""
    project = load_project(settings, BUILTIN_TOOLS, more)
    if celery := sys.modules.get("celery"):
        # The user's app is current only in the thread that made it, and sync tools run in others.
        celery.current_app.set_default()
    logs.hide(*(value for model in project.models.values() for value in model.extra_headers.values()))
    logs.hide(*(value for agent in project.agents.values() for value in agent.extra_headers.values()))
    for problem in project.problems if report else ():
        log.log(logging.WARNING if problem.is_warning else logging.ERROR, "%s", problem)
    return project


async def ready_specs(host: Host) -> None:
    """Each says whether its model has a price, which only a worker can know."""
    for name, agent in host.project.agents.items():
        priced = None
        try:
            # A workflow names its models as it runs, if it has any.
            endpoints = [] if agent.workflow else host.endpoints(agent.spec, agent)
        except ModelError as error:  # the agent is still carried, since its actions need no model
            host.model_faults[name] = error.message
        else:
            for endpoint in endpoints:
                logs.hide(endpoint.api_key)
                await pricing.load_prices(endpoint)
            priced = all(map(pricing.is_priced, endpoints)) if endpoints else None
        host.specs[name] = AgentSpec.model_validate(dict(agent.spec) | {"priced": priced})
    for fault in () if host.private_queue else set(host.model_faults.values()):
        log.error("%s", fault)
