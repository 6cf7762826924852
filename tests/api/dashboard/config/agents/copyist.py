from taskhand import Agent, Context, File, tool


@tool
async def copy_files(ctx: Context) -> list[File]:
    """Copy each file."""
    return [await ctx.save_file(f"copy of {file.name}", await ctx.read_file(file)) for file in ctx.files]


copyist = Agent(name="copyist", tools=[copy_files])
