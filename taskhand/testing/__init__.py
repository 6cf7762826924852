"""A scripted model server, for testing agents without a model.

with ScriptedModel([call("add", a=2, b=3), say("Five.")]) as model:
    subprocess.run(["taskhand", "run", "assistant", "2 + 3?"], env=os.environ | model.env)
"""

from taskhand.testing._replies import Gate, Reply, call, http_error, raw, raw_stream, say
from taskhand.testing._request import Request
from taskhand.testing._server import Script, ScriptedModel
from taskhand.testing._workflows import check_replay

__all__ = [
    "Gate",
    "Reply",
    "Request",
    "Script",
    "ScriptedModel",
    "call",
    "check_replay",
    "http_error",
    "raw",
    "raw_stream",
    "say",
]
