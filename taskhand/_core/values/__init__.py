"""Users' Python values as stored JSON, and back again."""

from taskhand._core.values.layouts import field_keys
from taskhand._core.values.quoted import unquoted
from taskhand._core.values.storing import SCALARS, holds_iterator, load, store, to_json

__all__ = ["SCALARS", "field_keys", "holds_iterator", "load", "store", "to_json", "unquoted"]
