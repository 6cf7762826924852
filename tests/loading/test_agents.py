import json
import os

import pytest

from taskhand import Agent
from taskhand._core.spec import AgentSpec, Chunking, ModelSpec, Sampling

SCHEMAS = """
    from pydantic import BaseModel

    class Verdict(BaseModel):
        ok: bool

    class Cart(BaseModel):
        owner: str
        items: list[str] = []
"""
CHAIN = """
    schemas: {Verdict: "schemas:Verdict"}
    chain:
      - {id: draft, kind: text, prompt_section: "step:draft"}
      - {id: judge, kind: structured, prompt_section: "step:Judge", output_schema: Verdict}
"""
STEPS = "## step:draft\nDraft it.\n## step:judge\nJudge it."


def test_the_smallest_agent_is_only_its_instructions(load):
    project = load({"agents/team/poet.md": "Rhyme.\n", "agents/README.md": "x", "agents/_part.md": "x"})
    assert [agent.spec for agent in project.agents.values()] == [
        AgentSpec(name="poet", system_prompt="Rhyme.", code={})
    ]


def test_markdown_and_python_give_the_same_spec(load, agent):
    files = {"schemas.py": SCHEMAS}
    from_markdown = agent(
        """
        tools: filesystem.read_text, agent.call
        output_schema: schemas:Verdict
        max_iterations: 3
        required_capabilities: [law]
        verbose: true
        """,
        "Be fair.\n\n  Always.",
        files,
    ).spec
    files["agents/a.py"] = '''
        from schemas import Verdict
        from taskhand import Agent

        judge = Agent(
            name="a",
            instructions="""
                Be fair.

                  Always.
            """,
            tools=["filesystem_read_text", "agent_call"],
            output_schema=Verdict,
            max_steps=3,
            capabilities={"law"},
            verbosity_level=2,
        )
    '''
    from_python = load(files, "python").agents["a"]
    assert from_python.spec == from_markdown
    assert (from_markdown.max_steps, from_markdown.capabilities, from_markdown.log_level) == (
        3,
        ("law",),
        "DEBUG",
    )
    stored = AgentSpec.model_validate_json(from_python.spec.model_dump_json())
    assert stored.hash == from_markdown.hash
    assert from_python.class_of(stored.output_schema).__name__ == "Verdict"


def test_the_system_prompt_is_built_whole(agent):
    keys = """
        role: Editor
        goal: Clarity
        background: Old hand
        steps: [Read, Cut]
        output_instructions: [Be brief]
    """
    spec = agent(keys, "# Instructions\nEdit.\n### SYSTEM PROMPT\nYou are calm.").spec
    assert spec.system_prompt == (
        "Role: Editor\nGoal: Clarity\n\nYou are calm.\n\nEdit.\n\n# Background\n- Old hand\n\n"
        "# Steps\n1. Read\n2. Cut\n\n# Output instructions\n- Be brief"
    )
    assert (spec.strategy, spec.memory_enabled) == ("tools", False)


def test_only_known_headings_outside_code_split_the_body(agent):
    text = "Write.\n## Notes\n````\n```\n# step:fake\n```\n````\nDone."
    assert agent("chain: [{id: one}]", f"# STEP: One #\n{text}").spec.chain[0].prompt == text


def test_includes_nest_and_may_hold_sections(agent):
    files = {
        "agents/_parts/one.md": "## step:one\nSay {! word.txt !}.\n",
        "agents/_parts/word.txt": "hello\n",
    }
    assert agent("chain: [{id: one}]", "{! _parts/one.md !}", files).spec.chain[0].prompt == "Say hello."


@pytest.mark.parametrize(
    ("keys", "tools"),
    [
        ("strategy: plan", ["remember", "recall"]),
        ("strategy: plan\nmemory_enabled: no", []),
        ("memory_enabled: true\ntools: [recall]", ["recall", "remember"]),
        ("add_base_tools: true", ["python_interpreter", "visit_webpage", "web_search"]),
        ("role_type: orchestrator", ["agent_call"]),
        ("role_type: hybrid\ntools:", ["agent_call"]),
    ],
)
def test_some_keys_bring_their_tools(agent, keys, tools):
    loaded = agent(keys)
    assert [tool.name for tool in loaded.spec.tools] == list(loaded.tools) == tools


def test_a_quick_agent_file_loads_unchanged(agent):
    keys = """
    name: "Essay Judge"
    model:
      provider: "openai-compatible"
      base_url: "http://localhost:11434/v1"
      api_key_env: "OLLAMA_API_KEY"
      model_name: "qwen3:0.6b"
      temperature: 0.2
      num_ctx: 4096
      keepalive_expiry_seconds: 5
    tool_mode: default
    safe_dir: essays
    nested_output: file
    output: {format: json, file: "out/{job_id}.json"}
    handoff: {enabled: false, agent_id: null, input_mode: final_output_json}
    content_processing:
      sample: {max_chunk_tokens: 900}
    """
    spec = agent(keys + CHAIN, STEPS, {"schemas.py": SCHEMAS}).spec
    assert (spec.name, spec.title, spec.strategy, spec.tool_mode) == ("a", "Essay Judge", "chain", "native")
    assert [(step.id, step.prompt) for step in spec.chain] == [("draft", "Draft it."), ("judge", "Judge it.")]
    assert spec.chain[0].output_schema is None
    assert spec.output_schema == spec.chain[1].output_schema
    assert spec.output_schema["required"] == ["ok"]
    assert spec.model == ModelSpec(
        base_url="http://localhost:11434/v1",
        api_key_env="OLLAMA_API_KEY",
        model_name="qwen3:0.6b",
        temperature=0.2,
        num_ctx=4096,
    )
    assert (spec.output.file, spec.safe_dir, spec.handoff) == ("out/{job_id}.json", "essays", None)
    assert spec.sampling == Sampling(ratios=(25, 50, 25), max_chunk_tokens=900)


@pytest.mark.parametrize(
    ("key", "field", "value"),
    [
        ("handoff: {enabled: true, agent_id: b}", "handoff", "b"),
        ("output: {return_compiled_output: true}", "strategy", "chain"),
        (
            "content_processing: {chunk_processing: "
            "{mode: map_chunks, provider: semchunks, max_chunk_tokens: 9}}",
            "chunking",
            Chunking(mode="map_chunks", max_chunk_tokens=9),
        ),
    ],
)
def test_the_last_step_types_the_job_only_if_its_result_is_the_jobs(agent, key, field, value):
    spec = agent(f"{CHAIN}    {key}", STEPS, {"schemas.py": SCHEMAS, "agents/b.md": "B."}).spec
    assert getattr(spec, field) == value
    assert spec.output_schema is None


def test_the_output_schema_types_a_chains_last_step(agent):
    spec = agent(
        "chain: [{id: draft}, {id: judge}]\noutput: {output_schema: 'taskhand:ChatMessage'}", STEPS
    ).spec
    assert spec.output_schema["required"] == ["chat_message"]
    assert [step.output_schema for step in spec.chain] == [None, spec.output_schema]


def test_initial_state_gets_its_defaults(agent):
    typed = agent("state_schema: schemas:Cart\ninitial_state: {owner: Ada}", files={"schemas.py": SCHEMAS})
    assert typed.spec.initial_state == {"owner": "Ada", "items": []}
    assert agent("state_schema: {properties: {n: {default: 0}}}").spec.initial_state == {"n": 0}


def test_yaml_keeps_text_as_it_was_typed(agent):
    state = agent(
        "initial_state: &s {a: [no, 12:30, 007, 2030-01-02, '1', 1, 1e-3, true, ~]}"
    ).spec.initial_state
    assert state == {"a": ["no", "12:30", "007", "2030-01-02", "1", 1, 0.001, True, None]}


def test_an_initial_history_is_kept(agent):
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert list(agent(f"initial_history: {json.dumps(history)}").spec.initial_history) == history


def test_secrets_stay_out_of_specs(load):
    os.environ["TEAM_TOKEN"] = "hunter2"
    project = load(
        {
            "agents/a.md": """
                ---
                model: {base_url: "https://ada:hunter2@models.example/v1", extra_headers: {X-Team: hunter2}}
                tools: [mcp:files]
                ---
            """,
            "taskhand.toml": """
                [models.fast]
                extra_headers = { X-Team = "${TEAM_TOKEN}" }
                [mcp.files]
                command = ["python", "files.py"]
                approval = ["write"]
            """,
        }
    )
    loaded = project.agents["a"]
    assert "hunter2" not in loaded.spec.model_dump_json() + repr(project)
    assert loaded.spec.model.base_url == "https://models.example/v1"
    assert loaded.extra_headers == {"Authorization": "Basic YWRhOmh1bnRlcjI=", "X-Team": "hunter2"}
    assert project.models["fast"].extra_headers == {"X-Team": "hunter2"}
    assert (loaded.spec.mcp_servers, project.mcp_servers["files"].approval) == (("files",), ("write",))


def test_markdown_names_providers_hooks_and_actions(agent):
    files = {
        "hooks.py": """
            class Clock:
                title = "Time"
                def get_info(self): return "noon"
            def score(job, score): return 0.5
            def warm(): return "warm"
        """,
        "tools/acts.py": "from taskhand import action\n@action\ndef reset(to: int = 0): return to",
    }
    keys = """
        context_providers: {now: 'hooks:Clock'}
        suitability: hooks:score
        on_start: hooks:warm
        actions: reset
    """
    loaded = agent(keys, files=files)
    assert loaded.context_providers["now"].get_info() == "noon"
    assert (loaded.suitability({}, 1), loaded.on_start(), loaded.on_stop) == (0.5, "warm", None)
    assert loaded.actions["reset"].bind({}) == {"to": 0}
    assert (loaded.spec.context_providers, loaded.spec.custom_suitability) == (("now",), True)
    assert loaded.spec.tools == ()


def test_a_python_agent_keeps_its_own_tools_actions_and_state(load):
    source = """
        from schemas import Cart
        from taskhand import Agent

        def total(cents: int): ...

        shop = Agent(name="shop", tools=[total], initial_state=Cart(owner="Ada"))

        @shop.action
        def empty(): return "emptied"

        @shop.action(name="pay")
        async def checkout(): ...

        crew = [Agent(name=f"clerk-{number}") for number in (1, 2)]
    """
    # Not in `agents`, which is also the name of the OpenAI Agents SDK.
    files = {"schemas.py": SCHEMAS, "staff/shop.py": source, "staff/z.py": "from staff.shop import shop"}
    project = load(files, agents_dir="config/staff")
    assert (project.problems, list(project.agents)) == ((), ["shop", "clerk-1", "clerk-2"])
    shop = project.agents["shop"]
    assert (list(shop.tools), list(shop.actions)) == (["total"], ["empty", "pay"])
    assert shop.actions["empty"].function() == "emptied"
    assert shop.class_of(shop.spec.state_schema).__name__ == "Cart"


def test_providers_are_registered_looked_up_and_unregistered_by_name():
    class Clock:
        title = "Time"

    first, second = Clock(), Clock()
    agent = Agent(name="a", context_providers=[first])
    agent.register_context_provider("other", second)
    assert agent.get_context_provider("Time") is first
    agent.unregister_context_provider("Time")
    assert agent.context_providers == {"other": second}
    with pytest.raises(KeyError):
        agent.get_context_provider("Time")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \t\n").encode(),
        lambda text: f"\n\n{text}\n\n".encode(),
        lambda text: text.replace("  ", "\xa0\xa0").encode(),
    ],
)
def test_files_read_the_same_however_they_were_saved(load, save):
    files = {
        "agents/a.md": "---\nmodel: fast\ntools: [shout]\nchain:\n  - id: one\n---\n"
        "## step:one\nCafé.\n{! _b !}\n",
        "agents/_b": "Two\nlines.\n",
        "taskhand.toml": '[models.fast]\nmodel_name = "é"\n',
        "tools/x/tool.json": '{"name": "shout",\n"module": "string", "function": "capwords"}\n',
    }
    clean, saved = load(files, "clean"), load({name: save(text) for name, text in files.items()}, "saved")
    assert saved.problems == ()
    assert (saved.agents["a"].spec, saved.models) == (clean.agents["a"].spec, clean.models)
