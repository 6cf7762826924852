"""The changes from one JSON value to another, so that a value that grows is not stored whole each time.

Changes are JSON, and stored ones depend on `apply` never changing its meaning:

    {}                                       the same
    {"value": V}                             V
    {"members": {KEY: changes}, "removed": [KEY], "order": [KEY]}     an object; the last two are optional
    {"text": [START, END, TEXT]}             a string, with TEXT in place of that slice
    {"items": [PART]}                        a list: each part is [START, END], a slice of the old one, or
                                             the changes for one item, with "of" naming the old item's index
"""

from bisect import bisect_left
from typing import Any

from taskhand._core.jsonio import JsonObject, dump_bytes


def between(old: Any, new: Any) -> JsonObject:
    """`apply(old, between(old, new))` is `new` to the byte: 1 is not 1.0, and keys keep their order."""
    whole = dump_bytes(new)
    if whole == dump_bytes(old):
        return {}
    if isinstance(old, dict) and isinstance(new, dict):
        changes = _between_objects(old, new)
    elif isinstance(old, list) and isinstance(new, list):
        changes = _between_lists(old, new)
    elif isinstance(old, str) and isinstance(new, str):
        changes = _between_texts(old, new)
    else:
        return {"value": new}
    return changes if len(dump_bytes(changes)) < len(whole) else {"value": new}


def apply(old: Any, changes: JsonObject) -> Any:
    """Neither argument is changed, but the result shares parts with both."""
    if "value" in changes:
        return changes["value"]
    if "text" in changes:
        start, end, text = changes["text"]
        return old[:start] + text + old[end:]
    if "members" in changes:
        members = old | {key: apply(old.get(key), change) for key, change in changes["members"].items()}
        for key in changes.get("removed", ()):
            del members[key]
        return {key: members[key] for key in changes["order"]} if "order" in changes else members
    if "items" in changes:
        items = []
        for part in changes["items"]:
            if isinstance(part, list):
                items += old[part[0] : part[1]]
            else:
                items.append(apply(old[part["of"]] if "of" in part else None, part))
        return items
    return old


def _between_objects(old: JsonObject, new: JsonObject) -> JsonObject:
    members = {
        key: between(old[key], value) if key in old else {"value": value} for key, value in new.items()
    }
    changes: JsonObject = {"members": {key: change for key, change in members.items() if change}}
    if removed := [key for key in old if key not in new]:
        changes["removed"] = removed
    if [key for key in old | new if key in new] != list(new):
        changes["order"] = list(new)
    return changes


def _between_texts(old: str, new: str) -> JsonObject:
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    return {"text": [head, len(old) - tail, new[head : len(new) - tail]]}


def _common_start(one: str, other: str) -> int:
    return bisect_left(
        range(min(len(one), len(other))), True, key=lambda at: one[: at + 1] != other[: at + 1]
    )


def _between_lists(old: list[Any], new: list[Any]) -> JsonObject:
    """One pass, which finds items that were added, dropped, moved or edited."""
    before, after = [dump_bytes(item) for item in old], [dump_bytes(item) for item in new]
    places, kept = {item: at for at, item in enumerate(before)}, set(after)
    parts: list[Any] = []
    following = 0
    for index, item in enumerate(after):
        # Of equal items, the one that is likeliest to begin a long slice.
        likely = (following, index, index + len(old) - len(new))
        at = next((at for at in likely if 0 <= at < len(old) and before[at] == item), places.get(item))
        if at is not None:
            if at == following and parts and isinstance(parts[-1], list):
                parts[-1][1] += 1
            else:
                parts.append([at, at + 1])
            following = at + 1
        elif following < len(old) and before[following] not in kept:
            parts.append({"of": following} | between(old[following], new[index]))
            kept.add(before[following])  # so that no large item is compared twice
            following += 1
        else:
            parts.append({"value": new[index]})
    return {"items": parts}
