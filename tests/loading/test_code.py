"""Which edits make a new version of an agent."""

from dataclasses import replace

import pytest

from harness import write_files
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._loading import load_project
from taskhand_workers.builtins import BUILTIN_TOOLS

FILES = {
    "taskhand.toml": '[models.fast]\nmodel_name = "small"\nrequests_per_minute = 60\n',
    "shop/rates.py": "from .base import VAT\nRATES = {}\nRATES['eu'] = VAT\nUNUSED = 1\n",
    "shop/base.py": "VAT = 20\n",
    "shop/late.py": "def fee():\n    return 7\n",
    "agents/all.py": '''
        from pydantic import BaseModel, field_validator

        import shop.rates
        from taskhand import Agent, Context, tool, workflow

        class Quote(BaseModel):
            cents: int

            @field_validator("cents")
            @classmethod
            def rounded(cls, cents):
                return round(cents, -1)

        @tool
        def price(clerk: str) -> int:
            """Look it up."""
            return shop.rates.RATES[clerk]  # by region

        def total():
            from shop.late import fee
            return fee() + 100

        @workflow(timeout_seconds=50)
        async def order(ctx: Context) -> int:
            return await ctx.step(total)

        clerk = Agent(
            name="clerk", instructions="Be kind.", model="fast",
            tools=[price, "ask_user"], output_schema=Quote
        )
    ''',
}


def specs(folder, old="", new="", **settings):
    assert any(old in text for text in FILES.values())
    write_files(folder, {name: text.replace(old, new) for name, text in FILES.items()})
    project = load_project(Settings(config=folder, **settings), BUILTIN_TOOLS)
    assert not project.problems
    return {name: agent.spec for name, agent in project.agents.items()}


@pytest.mark.parametrize(
    ("old", "new", "changed", "parts"),
    [
        ("  # by region", "", [], []),
        ("UNUSED = 1", "UNUSED = 2", [], []),
        ("= 60", "= 90\ninput_usd_per_million = 1\noutput_usd_per_million = 1", [], []),
        ("Be kind.", "Be brief.", ["clerk"], []),
        ("Look it up.", "Find it.", ["clerk"], []),
        ("timeout_seconds=50", "timeout_seconds=70", ["order"], []),
        ("VAT = 20", "VAT = 0", ["clerk"], ["tool price"]),
        ("['eu']", "['uk']", ["clerk"], ["tool price"]),
        ("cents, -1", "cents, -2", ["clerk"], ["validators"]),
        ('"small"', '"large"', ["clerk"], ["model fast"]),
        ("= 60", "= 60\ntemperature = 1", ["clerk"], ["model fast"]),
        ("+ 100", "+ 200", ["order"], ["workflow"]),
        ("return 7", "return 8", ["order"], ["workflow"]),
    ],
)
def test_an_edit_makes_a_version_of_the_agents_that_it_affects(tmp_path, old, new, changed, parts):
    before, after = specs(tmp_path / "a"), specs(tmp_path / "b", old, new)
    assert [name for name in before if before[name].version != after[name].version] == changed
    assert [
        part for name in before for part, _ in after[name].code.items() - before[name].code.items()
    ] == parts


def test_a_known_price_and_an_upgrade_make_no_version(tmp_path):
    spec = specs(tmp_path)["clerk"]
    ask = BUILTIN_TOOLS["ask_user"]
    reworded = replace(ask, spec=ask.spec.model_copy(update={"description": "Ask."}))
    upgraded = load_project(Settings(config=tmp_path), {**BUILTIN_TOOLS, "ask_user": reworded})
    for other in (AgentSpec.model_validate(dict(spec) | {"priced": True}), upgraded.agents["clerk"].spec):
        assert other.version == spec.version
        assert other.hash != spec.hash


def test_a_long_chain_of_calls_is_followed_to_its_end(tmp_path):
    chain = "".join(f"def f{n}():\n    return f{n + 1}()\n" for n in range(600))
    ends = [f"return f0()\n{chain}def f600():\n    return {value}" for value in (1, 2)]
    one, other = (specs(tmp_path / str(n), "return 7", end)["order"] for n, end in enumerate(ends))
    assert one.version != other.version
