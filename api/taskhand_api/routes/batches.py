"""batches"""

from taskhand_api import bodies

router = bodies.router("", "batches")
