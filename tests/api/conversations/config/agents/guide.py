import itertools

from taskhand import Agent, Context, tool


class Visitor:
    title = "Visitor"

    async def get_info(self, ctx: Context) -> str:
        return ctx.state["name"]


class Blank:
    title = "Blank"

    def get_info(self) -> str:
        return ""


class Note:
    title = "Note"

    def __init__(self, text):
        self.text, self.readings = text, itertools.count()

    def get_info(self) -> str:
        if self.text == "break":
            raise OSError("the note is torn")
        return f"{self.text} {next(self.readings)}"


@tool
async def rename(ctx: Context, name: str) -> None:
    """Change the visitor's name."""
    await ctx.update_state(name=name)


@tool
def take_note(ctx: Context, text: str) -> str:
    """Keep a note in view, in place of the visitor."""
    title = ctx.get_context_provider("visitor").title
    ctx.unregister_context_provider("visitor")
    ctx.register_context_provider("note", Note(text))
    return title


@tool(approval=True)
def recall_visitor(ctx: Context) -> None:
    """Bring the visitor back into view."""
    ctx.register_context_provider("visitor")


guide = Agent(
    name="guide",
    instructions="Guide.",
    tools=[rename, take_note, recall_visitor],
    initial_state={"name": "Ada"},
    context_providers={"visitor": Visitor(), "blank": Blank()},
)
