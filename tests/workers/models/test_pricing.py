import base64
import io
from functools import partial

import genai_prices
import pypdf
import pytest

from taskhand._core.spec import ModelSpec
from taskhand_workers.models import pricing, sizing
from taskhand_workers.models.exchange import Endpoint, ModelRequest, Tokens
from taskhand_workers.models.files.pages import PageCounts


def endpoint(name, base_url="http://127.0.0.1/v1", **settings):
    return Endpoint(ModelSpec(**settings), name, base_url, "key")


@pytest.mark.parametrize("name", ["gpt-4o-mini", "gpt-5-mini", "gemini-2.5-pro", "claude-sonnet-4-5"])
@pytest.mark.parametrize("sent", [1000, 300_000])
def test_listed_prices_agree_with_the_price_tables_own_sums(name, sent):
    usage = genai_prices.Usage(input_tokens=sent, output_tokens=70, cache_read_tokens=400)
    expected = float(genai_prices.calc_price(usage, name).total_price)
    assert pricing.cost_usd(endpoint(name), Tokens(sent, 70, 400, 20)) == pytest.approx(expected)


async def test_own_prices_win_and_need_no_table(monkeypatch):
    monkeypatch.delattr(pricing, "_listing")
    own = endpoint(
        "gpt-4o", input_usd_per_million=2, cached_input_usd_per_million=1, output_usd_per_million=0
    )
    await pricing.load_prices(own)
    assert pricing.cost_usd(own, Tokens(1_000_000, 5, 250_000)) == 1.75


@pytest.mark.parametrize("tier", ["default", "flex", "priority"])
def test_cache_writes_and_the_service_tier_are_priced_and_reserved(tier):
    usage = genai_prices.Usage(
        input_tokens=9000, output_tokens=70, cache_read_tokens=400, cache_write_tokens=8000
    )
    expected = genai_prices.calc_price(usage, "gpt-6-luna", price_context={"service_tier": tier}).total_price
    cost = partial(pricing.cost_usd, endpoint("gpt-6-luna"), service_tier=tier)
    assert cost(Tokens(9000, 70, 400), cache_write_tokens=8000) == pytest.approx(float(expected))

    request = ModelRequest([{"role": "user", "content": "Hi"}], parameters={"service_tier": tier})
    input_usd, usd_per_token = pricing.bound_prices(endpoint("gpt-6-luna"), request)
    sent = sizing.bound_input_tokens(request)
    assert input_usd + 70 * usd_per_token == pytest.approx(cost(Tokens(sent, 70), cache_write_tokens=sent))


def test_an_unknown_model_has_no_price():
    assert not pricing.is_priced(endpoint("home-made"))
    assert not pricing.is_priced(endpoint("home-made", input_usd_per_million=1))
    assert pricing.is_priced(endpoint("home-made", input_usd_per_million=0, output_usd_per_million=0))


def test_the_agents_cap_beats_the_models_and_a_budget_only_lowers_it():
    def cap(model_cap=None, **request):
        return sizing.output_cap(endpoint("m", max_tokens=model_cap), ModelRequest([], **request))

    assert [cap(), cap(50), cap(output_cap=9), cap(50, output_cap=9), cap(5, output_cap=9)] == [
        None,
        50,
        9,
        9,
        5,
    ]
    assert cap(50, parameters={"max_completion_tokens": 80}) == 80
    assert cap(50, parameters={"extra_body": {"max_tokens": 80}}) == 80


def test_an_image_is_not_counted_by_its_encoding():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 10**6}}
    request = ModelRequest([{"role": "user", "content": [image]}])
    assert 1000 < sizing.estimate_input_tokens(request) < 1100
    assert 50_000 < sizing.bound_input_tokens(request) < 51_000


@pytest.mark.parametrize(
    ("text", "tokens_per_byte"),
    [("The parcel never came, so refund me. ", 0.49), ("gattaca", 0.75), ("7 1 4 ", 1), ("ሰላም", 1)],
)
def test_words_are_bounded_more_tightly_than_digits_and_rare_scripts(text, tokens_per_byte):
    request = ModelRequest([{"role": "user", "content": text * 10_000}])
    bound = sizing.bound_input_tokens(request) / len(text.encode() * 10_000)
    assert bound == pytest.approx(tokens_per_byte, abs=0.03)


async def test_a_pdf_is_bounded_by_its_pages_and_a_damaged_one_by_its_bytes():
    async def bound(data):
        file = {"file_data": "data:application/pdf;base64," + base64.b64encode(data).decode()}
        request = ModelRequest([{"role": "user", "content": [{"type": "file", "file": file}]}])
        return sizing.bound_input_tokens(request, await PageCounts().of(request))

    writer, pdf = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(3):
        writer.add_blank_page(600, 800)
    writer.add_attachment("scan", bytes(600_000))
    writer.write(pdf)
    assert 24_000 < await bound(pdf.getvalue()) < 25_000
    assert await bound(pdf.getvalue()[:300_000]) > 400_000


@pytest.mark.parametrize(
    "host", ["localhost:8000", "10.0.0.7", "[::1]:8080", "vllm:8000", "gpu.example.com:11434"]
)
def test_a_model_that_anybody_can_run_has_no_listed_price_on_a_local_server(host):
    for name in ("gpt-oss-20b", "deepseek-r1:8b"):
        assert not pricing.is_priced(endpoint(name, f"http://{host}/v1"))
        assert pricing.is_priced(endpoint(name, "https://gateway.example.com/v1"))
    assert pricing.is_priced(endpoint("gpt-6-luna", f"http://{host}/v1"))
