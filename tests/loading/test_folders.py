import json
import sys

import pytest

SHOUT = 'def shout(text: str):\n    """Be loud."""\n    return text.upper()'
IMPLEMENTATION = {"module": "tools.text.loud", "function": "shout"}


@pytest.mark.parametrize(
    ("definition", "named"),
    [
        ({"name": "text_shout", "impl": {"kind": "python", **IMPLEMENTATION}}, "text.shout"),
        ({"id": "text.shout", **IMPLEMENTATION}, "text_shout"),
        ({"id": "old.id", "name": "text.shout", "impl": IMPLEMENTATION}, "old.id"),
    ],
)
def test_tool_json_works_in_old_and_new_forms(agent, definition, named):
    files = {"tools/text/loud.py": SHOUT, "tools/text/tool.json": json.dumps(definition)}
    shout = agent(f"tools: [{named}]", files=files).tools["text_shout"]
    assert shout.function(**shout.bind({"text": "hi"})) == "HI"
    assert shout.spec.description == "Be loud."


def test_a_tool_json_for_a_quick_agent_tool_gives_the_built_in_one(load):
    definition = {
        "name": "sh",
        "module": "quick_agent.tools.shell.adapter",
        "function": "run",
        "approval": True,
    }
    project = load({"tools/sh/tool.json": json.dumps(definition)})
    assert project.tools["sh"].function is project.tools["shell_run"].function
    assert project.tools["sh"].needs_approval({})


def test_the_folders_tool_wins_over_a_built_in_one(agent):
    files = {"tools/mine.py": "from taskhand import tool\n@tool\ndef web_search(query: str): return 'mine'"}
    assert agent("add_base_tools: true", files=files).tools["web_search"].function("x") == "mine"


def test_a_built_in_tool_does_not_stand_in_for_a_broken_one(load):
    tools = "from taskhand import tool\n@tool\ndef web_search(*words): ...\n@tool\ndef fine(): ..."
    project = load({"tools/mine.py": tools, "agents/a.md": "---\ntools: [web_search]\n---"})
    assert [(problem.file, problem.line) for problem in project.problems] == [
        ("config/agents/a.md", 2),
        ("config/tools/mine.py", 2),
    ]
    assert not project.agents
    assert "fine" in project.tools


def test_a_module_runs_once_however_it_is_reached(load):
    project = load(
        {
            "tools/count.py": "from taskhand import tool\n@tool\ndef count(): ...",
            "tools/more.py": "from tools.count import count",
            "agents/a.py": """
                from taskhand import Agent
                from tools.count import count
                a = Agent(name="a", tools=[count, "count"])
            """,
        }
    )
    assert project.problems == ()
    assert project.agents["a"].tools["count"].function is project.tools["count"].function


def test_two_folders_do_not_mix_their_modules(load):
    def files(word):
        return {
            "words.py": f"WORD = {word!r}",
            "tools/say.py": "import words\nfrom taskhand import tool\n@tool\ndef say(): return words.WORD",
            f"{word}.py": "",
        }

    one, two = load(files("one"), "a"), load({**files("two"), "tools/uses.py": "import one"}, "b")
    assert (one.tools["say"].function(), two.tools["say"].function()) == ("one", "two")
    assert [problem.message for problem in two.problems] == ["ModuleNotFoundError: No module named 'one'"]


def test_a_tool_imports_from_the_current_folder_which_hides_nothing(load, tmp_path, request):
    request.addfinalizer(lambda: sys.modules.pop("pantry", None))
    (tmp_path / "pantry.py").write_text("JARS = 3")
    (tmp_path / "tools.py").write_text("raise SystemExit")
    count = "import pantry, tools.other\nfrom taskhand import tool\n@tool\ndef count(): return pantry.JARS"
    assert load({"tools/count.py": count, "tools/other.py": ""}).tools["count"].function() == 3


def test_an_installed_package_named_agents_hides_nothing(load, tmp_path, monkeypatch):
    (tmp_path / "installed/agents").mkdir(parents=True)
    (tmp_path / "installed/agents/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "installed")
    monkeypatch.delitem(sys.modules, "agents", raising=False)  # another test may have imported the real one
    project = load({"agents/a.py": "import agents\nfrom taskhand import Agent\na = Agent(name='a')"})
    del sys.modules["agents"]
    assert (list(project.agents), project.problems) == (["a"], ())


def test_agents_and_tools_may_live_elsewhere(load, tmp_path):
    files = {
        "../old/prompts/a.md": "---\ntools: [shout]\n---",
        "../old/tools/text/loud.py": SHOUT,
        "../old/tools/text/tool.json": json.dumps(IMPLEMENTATION),
    }
    project = load(files, agents_dir=tmp_path / "old/prompts", tools_dir=tmp_path / "old/tools")
    assert list(project.agents["a"].tools) == ["shout"]
