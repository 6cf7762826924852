"""Loading a worker's config folder, and readying its agents' specs for publication."""

import logging

from taskhand._core import logs
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._loading import load_project
from taskhand._loading.project import Project
from taskhand_workers.builtins import BUILTIN_TOOLS
from taskhand_workers.engine.engine import Engine
from taskhand_workers.models import pricing
from taskhand_workers.models.exchange import ModelError

log = logging.getLogger(__name__)


def load(settings: Settings, *, report: bool = True) -> Project:
    """A broken file is reported and left out; the other agents still run."""
    project = load_project(settings, BUILTIN_TOOLS)
    logs.hide(*(value for model in project.models.values() for value in model.extra_headers.values()))
    logs.hide(*(value for agent in project.agents.values() for value in agent.extra_headers.values()))
    for problem in project.problems if report else ():
        log.log(logging.WARNING if problem.is_warning else logging.ERROR, "%s", problem)
    return project


async def specs_to_publish(engine: Engine) -> list[AgentSpec]:
    """Each says whether its model has a price, which only a worker can know."""
    specs, faults = [], set()
    for agent in engine.project.agents.values():
        priced = None
        try:
            endpoints = engine.endpoints(agent.spec, agent)
        except ModelError as error:
            faults.add(error.message)
            engine.hosting.lacks_model(agent.spec.name, error.message)
        else:
            for endpoint in endpoints:
                logs.hide(endpoint.api_key)
                await pricing.load_prices(endpoint)
            priced = all(map(pricing.is_priced, endpoints))
        specs.append(AgentSpec.model_validate(dict(agent.spec) | {"priced": priced}))
    if engine.private_queue is None:
        for fault in faults:
            log.error("%s", fault)
    return specs
