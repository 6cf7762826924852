"""keys"""

from taskhand_api import bodies

router = bodies.router("", "keys")
