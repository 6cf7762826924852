"""webhooks"""

from taskhand_api import bodies

router = bodies.router("", "webhooks")
