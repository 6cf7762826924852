import random
import re

import pytest

FUZZ_ROUNDS = 200
BOMB = "a: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


def only_problem(project):
    assert len(project.problems) == 1, project.problems
    return str(project.problems[0])


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("tools:\n  - recall\n  - web_serch", '4: unknown tool "web_serch". Did you mean "web_search"'),
        ("tools: [mcp:file]", r'2: \[mcp.file\] in taskhand.toml is missing. Did you mean "files"'),
        ("actions: [nope]", '2: unknown action "nope"'),
        ("\nstrategy: cod", '3: strategy: .* Did you mean "code"'),
        ("strategy: chain", "2: the chain strategy needs steps"),
        ("\nmax_iterations: 0", "3: max_steps: should be greater than 0"),
        ("max_steps: 1\nmax_iterations: 2", "3: max_iterations is another name"),
        ("queue: a b", "2: queue: use 1 to 64"),
        ("safe_dir: ../x", "2: safe_dir must be a relative path"),
        ("prompt_template: Hello", "2: prompt_template must contain {{request}}"),
        ("prompt_template: {{request}}", '2: .*starts with "{" in quotes'),
        ("chain:\n  - id: one", '3: step "one" has no section "## step:one"'),
        ("chain:\n  - {id: a, prompt: x, kind: structured}", "3: .*needs an output_schema"),
        ("chain:\n  - {id: a, prompt: x}\n  - {id: a, prompt: x}", "4: two steps"),
        ("handoff: {enabled: true}", "2: .*needs an agent_id"),
        ("input_schema: shemas:Ticket", '2: input_schema: cannot import "shemas".* Did you mean "schemas"'),
        ("input_schema: schemas:Tiket", '2: .* Did you mean "Ticket"'),
        ("input_schema: exits:X", r"2: .*sys.exit\(\).*config/exits.py, line 2"),
        ("input_schema: {text: string}", "2: .*should be a JSON Schema"),
        ("output_schema: {$ref: other.json}", "2: .*points outside"),
        ("\nstate_schema: schemas:Ticket", "3: initial_state: text: Field required"),
        ("state_schema: {properties: {n: {type: integer}}}\ninitial_state: {n: x}", "3: .*n: 'x' is not"),
        ("initial_history: [{role: tool, content: x}]", "2: initial_history: "),
        ("context_providers: [schemas:BaseModel]", "2: context_providers: "),
        ("on_start: string:capwords", r"2: on_start: should be a function that takes \(\)"),
        ("model:\n  temperature: warm", "3: model.temperature: should be a valid number"),
        ("model:\n  api_key_env: sk-hunter2", "3: .*not the key itself"),
        ("model:\n  base_url: https://x.example/v1?key=hunter2", "3: .*key in its query"),
        ("model:\n  base_url: localhost:11434", "3: .*starts with http"),
        ("model_api_parameters:\n  extra_headers: {A: hunter2}", "3: extra_headers would be stored"),
        ("model:\n\tmodel_name: x", "3: not valid YAML: it has a tab"),
        ("description: Note: this", "2: not valid YAML: .*in quotes"),
        ('description: "open\nqueue: a', "2: not valid YAML"),
        ("queue: a\nqueue: b", '3: "queue" is given twice'),
        ("description: !!python/name:os.getcwd", "2: YAML tags are not supported"),
        pytest.param(BOMB, r"\d+: .*too large once its aliases", id="alias bomb"),
        ("initial_state: &a {b: *a}", "2: .*nested more than 32"),
        pytest.param("a: " + "{a: " * 2000, "2: .*nested more than 32", id="deep"),
    ],
)
def test_a_fault_is_reported_on_its_line_and_spares_other_agents(load, keys, expected):
    project = load(
        {
            "agents/a.md": f"---\n{keys}\n---\nHelp.".encode(),
            "agents/fine.md": "Fine.",
            "schemas.py": "from pydantic import BaseModel\nclass Ticket(BaseModel):\n    text: str",
            "exits.py": "import sys\nsys.exit(3)",
            "taskhand.toml": '[mcp.files]\ncommand = ["files"]',
        }
    )
    assert re.match(f"config/agents/a.md:{expected}", only_problem(project))
    assert "hunter2" not in only_problem(project)
    assert list(project.agents) == ["fine"]


@pytest.mark.parametrize(
    ("file", "content", "expected"),
    [
        ("agents/a.md", "---\nqueue: a\nHelp.", "1: the front matter never ends"),
        ("agents/a.md", "", "1: the file is empty"),
        ("agents/a.md", b"One\ncaf\xe9", "2: this is not UTF-8"),
        pytest.param("agents/a.md", "x" * 1_000_001, "1: the file is larger", id="large"),
        ("agents/a.md", "One\n{! a.md !}", "2: .*includes itself"),
        ("agents/a.md", "{! fin.md !}", '1: .*no such file. Did you mean "fine.md"'),
        ("agents/a.md", "{! ../../.env !}", "1: .*outside the config folder"),
        pytest.param("agents/a.md", "{! fine.md !}" * 201, "1: .*200 includes", id="includes"),
        ("agents/a b.md", "Help.", '1: "a b" cannot name an agent'),
        ("agents/more/fine.md", "Again.", '1: agent "fine" is already defined in config/agents/fine.md'),
        ("agents/a.py", "x = 1\ndef (", "2: SyntaxError"),
        ("agents/a.py", "x = 1\nraise SystemExit", "2: the code calls sys.exit"),
        ("agents/a.py", "from taskhand import Agent\nAgent(name='a', tool=[])", '2: .*Did you mean "tools"'),
        ("agents/a.py", "import taskhand\na = taskhand.Agent(\nname='a',\nmax_steps=0)", "4: max_steps"),
        ("tools/t.py", "import json\njson.loads('')", "2: JSONDecodeError"),
        ("tools/t/tool.json", '{\n"name": "t",}', "2: not valid JSON"),
        ("tools/t/tool.json", '{\n"module": "nope",\n"function": "f"}', '2: cannot import "nope"'),
        (
            "tools/t/tool.json",
            '{"module": "m", "function": "f",\n"kind": "js"}',
            "2: kind: should be 'python'",
        ),
        (
            "taskhand.toml",
            '[models.a]\n[models."b.1"]\n\nmax_concurrency = 0',
            "4: models.b.1.max_concurrency",
        ),
        ("taskhand.toml", '[models.local]\n[models.b]\nfallback = "locl"', '3: .*Did you mean "local"'),
        ("taskhand.toml", "#\n[mcp.files]", r"2: \[mcp.files\] needs either"),
        ("taskhand.toml", '[mcp.a]\nurl = "https://x.example/${UNSET_VAR}"', "2: .*UNSET_VAR is not set"),
    ],
)
def test_a_broken_file_is_reported_on_its_line_and_spares_other_agents(load, file, content, expected):
    project = load({file: content, "agents/fine.md": "Fine."})
    assert re.match(f"config/{file}:{expected}", only_problem(project))
    assert [agent.spec.system_prompt for agent in project.agents.values()] == ["Fine."]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("---\nmax_step: 3\n---", '2: warning: unknown key "max_step" is ignored. Did you mean "max_steps"'),
        ("---\noutput:\n  fil: x\n---", '3: warning: .*Did you mean "file"'),
        ("---\nmodel:\n  temprature: 1\n---", '3: warning: .*Did you mean "temperature"'),
        ("---\noutput:\n  format: json\n---", "3: warning: the result is text, not json"),
        ("---\noutput: {format: text, output_schema: {type: array}}\n---", "2: warning: the result is JSON"),
        ("---\nmodel: fsat\n---", '2: warning: .*Did you mean "fast"'),
        ("---\nallowed_agents: [nobody]\n---", '2: warning: this folder has no agent "nobody"'),
        ("---\nschemas: {Unused: 'nope:X'}\n---", "2: warning: .*cannot import"),
        ("Help.\n## step:one\nText", "2: warning: .*no step of `chain` uses it"),
        ("model: fast\n---\nHelp.", '1: warning: "model" is read as instructions'),
    ],
)
def test_a_doubtful_agent_loads_with_a_warning(load, text, expected):
    project = load({"agents/a.md": text, "taskhand.toml": "[models.fast]"})
    assert re.match(f"config/agents/a.md:{expected}", only_problem(project))
    assert list(project.agents) == ["a"]


@pytest.mark.parametrize("toml", ["[models.default]\napi = 'soap'", "[models.default"])
def test_no_agent_falls_back_to_another_server_when_its_own_entry_is_broken(load, toml):
    project = load(
        {"taskhand.toml": toml, "agents/a.md": "A.", "agents/b.md": "---\nmodel: {num_ctx: 9}\n---"}
    )
    assert list(project.agents) == ["b"]


FUZZED = {
    "agents/a.md": b"""---
name: A
model: {model_name: m, base_url: "http://u:p@localhost:1/v1", extra_body: {a: [1]}, fallback: fast}
tools: [recall, mcp:files, shout]
schemas: {S: {type: object, properties: {n: {type: integer, default: 1}}}}
state_schema: S
initial_history: [{role: user, content: Hi}]
chain:
  - id: one
    kind: structured
    output_schema: S
handoff: {enabled: true, agent_id: fine}
content_processing:
  sample: {ratios: [1, 2, 1], max_chunk_tokens: 9}
---
## Instructions
{! fine.md !}
## step:one
Go.
""",
    "taskhand.toml": b'[models.fast]\nmodel_name = "m"\nmax_tokens = 5\n[mcp.files]\ncommand = ["x"]\n',
    "tools/t/tool.json": b'{"name": "shout", "impl": {"module": "string", "function": "capwords"}}',
}
PIECES = [
    *(bytes([byte]) for byte in b"\n\t\r\0\xff :-[]{}\"'#&*!|>%,.\\"),
    *(b"---\n", b"```\n", b"{! a.md !}", b"&x ", b"*x", b"<<: ", b"!!int ", b'"\\ud800"', b'"\\U99999999"'),
    *(b"null", b"true", b"-1", b"1e999", b"9" * 5000, b"[]", b"{}", b"[[1]]", b"{a: b}", b"\xe2\x80\xa8"),
]


def mutate(content, chance):
    for _ in range(chance.randint(1, 2)):
        word = chance.choice(list(re.finditer(rb'"[^"\n]*"|\[[^][\n]*\]|\{[^{}\n]*\}|\w+|\s', content)))
        end = chance.choice([word.start(), word.end(), word.end()])
        content = content[: word.start()] + chance.choice([*PIECES, b""]) + content[end:]
    return content


def test_any_input_loads_or_gives_a_line_and_a_plain_message(load):
    chance = random.Random(5)
    outcomes = set()
    for _ in range(FUZZ_ROUNDS):
        target = chance.choice([*FUZZED, "agents/a.md", "agents/a.md"])
        files = {**FUZZED, "agents/fine.md": b"---\nmodel: {num_ctx: 9}\n---\nFine."}
        files[target] = mutate(files[target], chance)
        project = load(files)
        for problem in project.problems:
            lines = len(files[problem.file.removeprefix("config/")].splitlines())
            assert 1 <= problem.line <= lines + 1, (problem, files[target])
            assert re.fullmatch(r"[^\n]{1,600}", str(problem).encode().decode()), files[target]
            # No code of the user's fails here, so the name of an exception would be a fault of the loader's.
            assert not re.search(r"\w+Error", problem.message), (problem, files[target])
        errors = [problem for problem in project.problems if not problem.is_warning]
        assert "fine" in project.agents
        assert ("a" in project.agents) != any(error.file.endswith("/a.md") for error in errors), files[target]
        outcomes.add("a" in project.agents)
    assert outcomes == {True, False}


PAY = '{"name": "pay", "module": "string", "function": "capwords", "aproval": true}'


@pytest.mark.parametrize(
    ("keys", "files"),
    [
        ("tools: [mcp:notes]", {"taskhand.toml": '[mcp.notes]\ncommand = ["notes"]\naproval = true'}),
        ("model: own", {"taskhand.toml": '[models.own]\nmodel_name = "m"\nbase-url = "http://127.0.0.1"'}),
        ("tools: [pay]", {"tools/pay/tool.json": PAY}),
        ("allowed_agent: [a]", {}),
    ],
)
def test_an_agent_does_not_load_without_a_guard_that_was_misspelt(load, keys, files):
    project = load({"agents/a.md": f"---\n{keys}\n---\nHelp.", **files})
    assert "a" not in project.agents
    assert any("unknown key" in one.message and not one.is_warning for one in project.problems)
