"""Files that a model's server will not take."""

import base64
import io
import json
import re

import pytest

from taskhand.testing import call, http_error

from .conftest import on_a_folder
from .samples import pdf, png
from .test_models import run, url

Image = pytest.importorskip("PIL.Image", reason="the images extra is not installed")
pytestmark = on_a_folder

TOO_LARGE = "At least one of the image dimensions exceed max allowed size: 8000 pixels"


def saved(picture, kind, **options):
    picture.save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def sent(request):
    """The bytes of its pictures and PDFs, on any wire."""
    found = re.findall(r'(?:;base64,|"data": ")([\w+/=]+)', json.dumps(request.body))
    return list(map(base64.b64decode, found))


def refusing(bad, words):
    return lambda request: http_error(400, words) if bad in sent(request) else "Seen."


@pytest.mark.parametrize("agent", ["sighted", "responses", "claude"])
def test_a_phones_photo_is_scaled_down_and_upright(stack, agent):
    if agent == "claude":
        pytest.importorskip("anthropic")
    turned = Image.Exif()
    turned[0x0112] = 6
    photo = saved(Image.new("RGB", (4000, 1000), "red"), "JPEG", exif=turned) + bytes(6_000_000)
    stack.model.reset(["Seen."])
    assert not run(stack, agent, stack.upload("IMG_1.JPG", photo))["warnings"]
    [picture] = sent(stack.model.requests[0])
    assert Image.open(io.BytesIO(picture)).size == (500, 2000)


@pytest.mark.parametrize(("mode", "colour", "grey"), [("RGBA", (0, 0, 0, 0), 255), ("I;16", 0x8000, 128)])
def test_a_picture_that_is_refused_is_scaled_down_and_looks_the_same(stack, mode, colour, grey):
    page = saved(Image.new(mode, (90, 9000), colour), "PNG")
    stack.model.reset(refusing(page, TOO_LARGE))
    assert not run(stack, "sighted", stack.upload("page.png", page))["warnings"]
    picture = Image.open(io.BytesIO(*sent(stack.model.requests[1])))
    assert (picture.size, picture.getpixel((9, 9))) == ((20, 2000), (grey,) * 3)


def test_an_inline_picture_that_is_refused_fails_only_its_own_turn(stack):
    stack.model.reset(refusing(png(1), TOO_LARGE))
    bad, good = ([{"type": "image_url", "image_url": {"url": url("image/png", png(n))}}] for n in (1, 2))
    failed = stack.run("sighted", "Look.", attachments=bad, conversation_id="inline")
    assert "fewer or smaller pictures" in failed["error"]["message"] and len(stack.model.requests) == 1
    job = run(stack, "sighted", attachments=good, conversation_id="inline")
    assert sent(stack.model.requests[-1]) == [png(2)] and job["warnings"][0]["code"] == "file_not_shown"


def test_a_conversation_outlives_a_providers_own_file(stack):
    stack.model.reset(["Seen.", http_error(404, "File not found: file-1"), "Still here."])
    run(
        stack, "sighted", attachments=[{"type": "file", "file": {"file_id": "file-1"}}], conversation_id="old"
    )
    assert run(stack, "sighted", conversation_id="old")["warnings"][0]["code"] == "file_not_shown"


def test_a_pdf_that_is_refused_costs_later_ones_nothing(stack):
    locked, scan = pdf("Hello", password="secret"), b"Saved by a portal\n" + pdf("")
    stack.model.reset(refusing(locked, "The PDF specified is password protected."))
    for data in (locked, scan):
        job = run(stack, "sighted", stack.upload("a.pdf", data), conversation_id="locked")
        assert "needs a password" in job["warnings"][0]["message"]
    assert sent(stack.model.requests[-1]) == [scan]


def test_an_outage_of_a_model_named_for_its_vision_costs_no_picture(stack):
    stack.model.reset([call("screenshot"), http_error(503), "Seen."])
    assert not run(stack, "vision")["warnings"]
    assert sent(stack.model.requests[1]) == sent(stack.model.requests[2]) != []
