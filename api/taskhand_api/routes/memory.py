"""memory"""

from taskhand_api import bodies

router = bodies.router("", "memory")
