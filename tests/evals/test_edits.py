"""An eval's scores are those of what it names, as that is now."""

from harness import Stack, eventually, write_files
from taskhand.testing import ScriptedModel, http_error, say

from .test_evals import run, submit

FILE = "text,category\na,old\n"
CONFIG = {
    "taskhand.toml": '[models.cheap]\nmodel_name = "old"\nfallback = "fast"\n[models.fast]\n',
    "agents/echo.md": "Repeat it.",
    "agents/helper.md": "old",
    "agents/flows.py": """
        from taskhand import Context, workflow

        @workflow
        async def asker(ctx: Context, text: str) -> str:
            return await ctx.call_agent("helper", text)
    """,
}


def answer(request):
    return say(request.model if "Repeat" in request.system else request.system)


def test_an_edit_of_a_named_entry_or_of_a_sub_agent_makes_a_new_eval(database_url):
    def both():
        named = run(stack, FILE, agent="echo", model="cheap", expect="category", attach=True)
        calling = run(stack, FILE, agent="asker", column="text", expect="category", attach=True)
        return [report["variants"][0]["score"] for report in (named, calling)], stack.model.calls

    def deploy(files):
        stack.workers[-1].terminate()
        write_files(stack.config, files)
        stack.start_worker()
        stack.wait_ready()

    with Stack(CONFIG, ScriptedModel(answer), database_url=database_url) as stack:
        stack.start()
        assert both() == both() == ([1, 1], 2)
        deploy({"agents/helper.md": "new"})
        assert both() == both() == ([1, 0], 3)
        deploy({"taskhand.toml": CONFIG["taskhand.toml"].replace("old", "new")})
        assert both()[0] == [0, 0]
        stack.workers[-1].terminate()
        blind = submit(stack, FILE, agent="echo", model="cheap", expect="category", attach=True)
        assert blind.json()["code"] == "no_worker"


def test_no_fallback_answers_for_the_named_model():
    def down(request):
        return http_error(503) if request.model == "old" else say("old")

    with Stack(CONFIG, ScriptedModel(down)) as stack:
        stack.start()
        id = submit(stack, FILE, agent="echo", model="cheap", expect="category").json()["id"]
        eventually(lambda: stack.model.calls >= 2)
        assert {request.model for request in stack.model.requests} == {"old"}
        stack.post(f"/v1/batches/{id}/cancel")
