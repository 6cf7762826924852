"""However live text is cut, repeated, lost or restarted, a reader ends with the recorded text."""

from hypothesis import given, settings
from hypothesis import strategies as st

from taskhand._core.schemas.jobs import Event
from taskhand.client._events import TextTracker

TEXTS = st.text("ab😀", max_size=8)
SPANS = st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8)), max_size=6)


def event(type, **data):
    return Event(type=type, job_id="j", data={"step": "s", "kind": "model", "status": "succeeded", **data})


def read(attempts, final):
    """The text that a reader has at the end, and how often it had to start again."""
    events = []
    for text, spans in attempts:
        events += [event("text.reset"), event("step.started")]
        events += [event("text.delta", offset=start, text=text[start:end]) for start, end in spans]
    events += [event("step.finished", text=final), event("text.delta", offset=0, text="late")]
    tracker, shown, resets = TextTracker(), "", 0
    for passed in (passed for raw in events for passed in tracker.rewrite(raw)):
        if passed.type == "text.reset":
            shown, resets = "", resets + 1
        elif passed.type == "text.delta":
            assert passed.data["offset"] == len(shown)
            shown += passed.data["text"]
    return shown, resets


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(TEXTS, SPANS), max_size=3), TEXTS)
def test_the_reader_ends_with_the_recorded_text(attempts, final):
    assert read(attempts, final)[0] == final


@settings(derandomize=True, deadline=None, database=None)
@given(TEXTS, st.lists(SPANS, max_size=3))
def test_the_same_text_again_is_never_taken_back(text, attempts):
    assert read([(text, spans) for spans in attempts], text) == (text, 0)
