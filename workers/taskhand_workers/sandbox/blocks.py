"""Finding the code in a model's reply."""

import ast
import re
import textwrap
import warnings

_PYTHON_TAGS = {"py", "python", "python3"}
# A fence opens at the end of a line, perhaps after prose. A tag in backticks is only a mention.
_OPENING = re.compile(r"(?<!`)(?P<fence>`{3,}+)[ \t]*+(?P<tag>[\w+#.-]*+)[ \t]*+\n|(?<!`)<code>")
_STRING = "|".join(
    [rf"{quote * 3}(?:\\[\s\S]|(?!{quote * 3})[^\\])*+(?:{quote * 3})?" for quote in "'\""]
    + [rf"{quote}(?:\\[\s\S]|[^\\\n{quote}])*+{quote}?" for quote in "'\""]
)
_COMMENT = r"#(?:(?!</code>).)*+"
_QUOTED_OUTPUT = (ast.Constant, ast.Name, ast.List, ast.Tuple, ast.Dict, ast.Set)


def extract_code(text: str) -> str | None:
    """The reply's Python blocks, fenced or in `<code>` tags, joined in order; `None` if it has none.

    A fence with no language may hold a log, so it counts only if no other block could be the code.
    A block left open runs to the end, since a server drops the stop sequence that closed it.
    """
    text = text.replace("\r\n", "\n")
    declared: list[str] = []
    bare: list[str] = []
    position = 0
    while opening := _OPENING.search(text, position):
        fence, tag = opening["fence"], opening["tag"]
        closing = rf"(?<!`){fence}`*+[ \t]*+(?:<end_code>)?$" if fence else "</code>"
        is_python = not fence or tag.lower() in _PYTHON_TAGS
        body, position = _body(text, opening.end(), closing, is_python=is_python)
        if not fence:  # Some models put a fence inside the tags.
            body = _tidy(re.sub(r"\A\s*+```\w*+\n(.*)```\s*+\Z", r"\1", body, flags=re.DOTALL))
        if is_python:
            declared.append(body)
        elif not tag:
            if body.count("'''") % 2 or body.count('"""') % 2:
                longer, end = _body(text, opening.end(), closing, is_python=True)
                body, position = (longer, end) if _acts(longer) else (body, position)
            bare.append(body)
    if not (blocks := [body for body in declared if body]):
        if len(sound := {body for body in bare if _acts(body)}) > 1:
            return None
        blocks = [*sound] or bare  # if none is sound, the model is to hear of its syntax error
    return "\n\n".join(filter(None, blocks)) or None


def _body(text: str, start: int, closing: str, *, is_python: bool) -> tuple[str, int]:
    """A block, and where the reply goes on. In Python, no string or comment closes it."""
    skipped = f"|{_STRING}|{_COMMENT}" if is_python else ""
    for found in re.compile(f"(?P<closing>{closing}){skipped}", re.MULTILINE).finditer(text, start):
        if found["closing"]:
            return _tidy(text[start : found.start()]), found.end()
    return _tidy(text[start:]), len(text)


def _tidy(body: str) -> str:
    return textwrap.dedent(body).strip()


def _acts(body: str) -> bool:
    """Whether it is Python that does something: `42` and `Error: timeout` parse too."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(body).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return not all(
        (isinstance(one, ast.AnnAssign) and one.value is None)
        or (isinstance(one, ast.Expr) and isinstance(one.value, _QUOTED_OUTPUT))
        for one in statements
    )
