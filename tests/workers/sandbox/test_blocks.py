import pytest

from taskhand_workers.sandbox.blocks import extract_code


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("Thought: add.\n```py\nx = 1\n```\nDone.", "x = 1"),
        ("Code: ```Python \r\nx = 1\r\n```<end_code>", "x = 1"),
        ("```\na\n```\nthen\n<code>b</code>\n```python\nc```", "a\n\nb\n\nc"),
        ("```json\n{}\n```\nprose\n```py\na\n```", "a"),
        ("1. Step\n   ```py\n   if a:\n       b\n   ```", "if a:\n    b"),
        ("````py\ns = '''\n```\n'''\n````", "s = '''\n```\n'''"),
        ("```py\nprint('<code>x</code>', '```')\n```", "print('<code>x</code>', '```')"),
        ("<code>\n```python\na\n```\n</code>", "a"),
        ("<code>\nleft_open()", "left_open()"),
        ("I would use `<code>` tags.", None),
        ("```sh\nls\n```", None),
        ("```py\n```", None),
        ("", None),
    ],
)
def test_code_is_found_in_a_reply(reply, code):
    assert extract_code(reply) == code
