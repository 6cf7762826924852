"""Uploads and downloads."""

import hashlib
import os

from .samples import png


def test_a_file_comes_back_as_it_was_sent(stack):
    data = os.urandom(11 * 2**20)  # several parts of an upload to S3
    file = stack.upload("data.bin", data)
    described = {"name": "data.bin", "media_type": "application/octet-stream", "size": len(data)}
    assert file == {"id": file["id"], "sha256": hashlib.sha256(data).hexdigest(), **described}
    assert stack.get(f"/v1/files/{file['id']}") == file == stack.get("/v1/files", limit=1)["data"][0]
    assert stack.content(file).content == data
    assert stack.content(stack.upload("empty", b"")).content == b""

    assert stack.http.delete(f"/v1/files/{file['id']}").status_code == 204
    assert stack.content(file).json()["code"] == "unknown_file"
    assert file["id"] not in stack.objects()


def test_a_form_gives_its_files_name_and_the_bytes_give_the_type(stack):
    file = stack.post("/v1/files", files={"file": ("C:/Users/me/Фото.jpg", png(), "image/jpeg")})
    assert (file["name"], file["media_type"]) == ("Фото.jpg", "image/png")
    assert stack.content(file).content == png()
    assert stack.upload("../a\r\nb.CSV", b"a,b")["name"] == "ab.CSV"
    assert stack.upload("b.CSV", b"a,b")["media_type"] == "text/csv"


def test_a_download_takes_a_range(stack):
    file = stack.upload("digits.txt", b"0123456789")
    for asked, status, body, span in (
        ("2-4", 206, b"234", "2-4"),
        ("7-", 206, b"789", "7-9"),
        ("-2", 206, b"89", "8-9"),
        ("8-99", 206, b"89", "8-9"),
        ("1-2,4-5", 200, b"0123456789", None),
    ):
        answer = stack.content(file, Range=f"bytes={asked}")
        assert (answer.status_code, answer.content) == (status, body)
        assert answer.headers.get("content-range") == (span and f"bytes {span}/10")
    past = stack.content(file, Range="bytes=10-")
    assert (past.status_code, past.headers["content-range"]) == (416, "bytes */10")
    assert stack.content(file, **{"Range": "bytes=2-4", "If-Range": '"another"'}).status_code == 200


def test_a_download_can_never_run_as_a_page(stack):
    for name, kind in (("a.html", "text/html"), ("a.svg", "image/svg+xml"), ('a".js', "text/javascript")):
        headers = stack.content(
            stack.upload(name, b"<script>alert(1)</script>", **{"Content-Type": kind})
        ).headers
        assert headers["content-type"] == "application/octet-stream"
        assert headers["content-disposition"].startswith(
            f'attachment; filename="{name.replace(chr(34), "_")}";'
        )
        assert headers["x-content-type-options"] == "nosniff"
        assert headers["content-security-policy"].startswith("sandbox;")


def test_a_repeated_upload_is_one_file(stack):
    key, before = {"Idempotency-Key": "upload-1"}, stack.objects()
    file = stack.upload("a.txt", b"one", **key)
    assert stack.upload("a.txt", b"one", **key) == file
    other = stack.http.post("/v1/files?name=a.txt", content=b"two", headers=key)
    assert other.json()["code"] == "idempotency_conflict"
    assert stack.objects() - before == {file["id"]}
