from hypothesis import given, settings
from hypothesis import strategies as st

from taskhand._core.spec import Chunking, Sampling
from taskhand_workers.strategies.chunks import sample, split

TEXTS = st.text("ab é漢😀\n\r\t", max_size=200)
MODES = st.sampled_from(["map_chunks", "map_paragraphs"])
TOKENS = st.integers(1, 20)
quickly = settings(derandomize=True, deadline=None, max_examples=200)


def chunks(input, tokens, mode="map_chunks", **overlap):
    return list(split(input, Chunking(mode=mode, max_chunk_tokens=tokens, **overlap)))


@quickly
@given(TEXTS, MODES, TOKENS)
def test_chunks_lose_nothing_but_white_space(text, mode, tokens):
    assert "".join("".join(chunks(text, tokens, mode)).split()) == "".join(text.split())


@quickly
@given(TEXTS, MODES, TOKENS, st.floats(0, 99.9))
def test_chunks_keep_to_their_size_with_any_overlap(text, mode, tokens, percent):
    found = chunks(text, tokens, mode, overlap_percent=percent)
    assert all(0 < len(chunk.encode()) <= 4 * tokens for chunk in found)
    assert len("".join("".join(found).split())) >= len("".join(text.split()))


def test_chunks_end_between_words_and_overlap():
    text = "one two six ten red big old"
    assert chunks(text, 3) == ["one two six", "ten red big", "old"]
    assert chunks(text, 3, overlap_token=1) == ["one two six", "six ten red", "red big old"]


def test_paragraphs_are_found_under_any_line_ending():
    for ending in ("\n", "\r\n", "\r"):
        text = ending.join(["a", "b", " ", "c"])
        assert chunks(text, 9, "map_paragraphs") == [f"a{ending}b", "c"]


def test_an_object_keeps_its_other_fields_in_every_chunk():
    found = chunks({"id": 7, "text": f"{'a' * 20} {'b' * 20}"}, 6)
    assert found == [{"id": 7, "text": "a" * 20}, {"id": 7, "text": "b" * 20}]


@quickly
@given(TEXTS, st.integers(7, 60), st.tuples(*[st.integers(0, 9)] * 3).filter(any))
def test_a_sample_keeps_to_its_size_and_a_short_text_stays_whole(text, tokens, ratios):
    found = sample(text, Sampling(ratios=ratios, max_chunk_tokens=tokens))
    assert len(found.encode()) <= 4 * tokens
    assert (found == text) == (len(text.encode()) <= 4 * tokens)
