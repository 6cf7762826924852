from pydantic import BaseModel

from taskhand import Agent


class Total(BaseModel):
    total: int


class Both(BaseModel):
    first: str
    second: str


class Order(BaseModel):
    item: str
    count: int


class Weather:
    title = "Weather"

    def get_info(self):
        return "It is raining."


def agent(name, **keys):
    return Agent(name=name, instructions=f"You are {name}.", description=f"The {name} agent", **keys)


def chunks(mode="map_paragraphs", **keys):
    return {"chunk_processing": {"mode": mode, "max_chunk_tokens": 50, **keys}}


def hand_to(name):
    return {"enabled": True, "agent_id": name}


TWO_STEPS = [{"id": "first", "prompt": "Do the first."}, {"id": "second", "prompt": "Do the second."}]
COMPILED = {"return_compiled_output": True}
PLAN = {"strategy": "plan", "memory_enabled": False}
WEATHER = {"weather": Weather()}

agents = [
    agent("plain", context_providers=WEATHER),
    agent("chained", chain=TWO_STEPS, tools=["charge"], context_providers=WEATHER),
    agent("coder", strategy="code", tools=["charge", "wire", "charge_and_hang"], context_providers=WEATHER),
    agent("planned", **PLAN, tools=["charge"], max_steps=3, context_providers=WEATHER),
    agent("long_chain", chain=[{"id": f"step{n}", "prompt": "Work."} for n in range(12)]),
    agent("long_plan", **PLAN),
    agent("compiled", chain=TWO_STEPS, output=COMPILED | {"file": "out/{job_id}.json"}),
    agent("compiled_typed", chain=TWO_STEPS, output=COMPILED, output_schema=Both),
    agent("compiled_plan", **PLAN, output=COMPILED),
    agent("escaper", output={"file": "../out.txt"}),
    agent("overwriter", output={"file": "only.txt"}),
    agent("writer", output={"file": "written/{job_id}.txt"}),
    agent("relay", handoff=hand_to("writer"), output={"file": "relayed/{job_id}.txt"}),
    agent("filing_relay", strategy="code", handoff=hand_to("writer"), nested_output="file"),
    agent("ping", handoff=hand_to("pong")),
    agent("pong", handoff=hand_to("ping")),
    agent("sampler", content_processing={"sample": {"max_chunk_tokens": 30}}),
    agent("mapper", content_processing=chunks(max_output_items=20)),
    agent("mapping_relay", chain=TWO_STEPS, content_processing=chunks(), handoff=hand_to("plain")),
    agent("typed_coder", strategy="code", output_schema=Total, max_steps=3),
    agent("frames", strategy="code", additional_authorized_imports=["pandas"]),
    agent("calling_coder", strategy="code", tools=["agent_call", "charge"], allowed_agents=["plain"]),
    agent("clerk", input_schema=Order),
    agent("payer", tools=["wire"]),
    agent("boss", **PLAN, role_type="orchestrator", allowed_agents=["plain", "clerk"]),
    agent("foreman", **PLAN, role_type="hybrid", allowed_agents=["plain"]),
    agent("caller", tools=["agent_call"], allowed_agents=["plain", "payer", "clerk", "caller"]),
    agent("open_caller", tools=["agent_call"]),
    agent("narrow_caller", tools=["agent_call"], safe_dir="inner"),
]
