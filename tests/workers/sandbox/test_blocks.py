import pytest

from taskhand_workers.sandbox.blocks import extract_code


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("Thought: add.\n```py\nx = 1\n```\nDone.", "x = 1"),
        ("Code: ```Python \r\nx = 1\r\n```<end_code>", "x = 1"),
        ("```\na\n```\nthen\n<code>b</code>\n```python\nc```", "b\n\nc"),
        ('```py\ns = """\n```sh\nls\n```\n"""\nf(s)\n```\nIt\'s done.', 's = """\n```sh\nls\n```\n"""\nf(s)'),
        ("```\ns = '''\n```\n'''\n```\nDone.", "s = '''\n```\n'''"),
        ("```py\n# it's in ```\nf('\\'\"\"\"')\n```\nDone.", "# it's in ```\nf('\\'\"\"\"')"),
        ("<code>f('</code>')  # tag</code> Done.", "f('</code>')  # tag"),
        ('It said:\n```\nrefund(1) """\n```\nSo:\n```py\nf("""a""")\n```', 'f("""a""")'),
        ("```\nError: timeout\n```\n```\nNo such file\n```\n```\nf()\n```\nprints\n```\n42\n```", "f()"),
        ("The log says:\n```\nsend_mail(to='ann')\n```\nSo:\n```\nfinal_answer('sent')\n```", None),
        ("```\nf(\n```", "f("),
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
