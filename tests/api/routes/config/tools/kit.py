import asyncio
import os
import threading
import time

from taskhand import tool

_both = threading.Barrier(2)


@tool(idempotent=True)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def meet(name: str) -> str:
    """Return only if another call is under way too."""
    _both.wait(60)
    return name


@tool
def explode() -> None:
    """Raise."""
    raise ValueError("the fuse was lit")


@tool
def leak() -> None:
    """Raise with secrets in the message."""
    raise RuntimeError(f"{os.environ['SHOP_API_KEY']} was refused by https://shop:pass-word-9@shop.example")


@tool(timeout_seconds=0.1)
async def nap() -> None:
    """Outlast its limit."""
    await asyncio.sleep(60)


@tool(timeout_seconds=0.1)
def doze() -> None:
    """Outlast its limit, in a thread."""
    time.sleep(2)


@tool
def awkward() -> dict:
    """Return what JSON and databases dislike."""
    return {"nul": "a\x00b", "huge": 10**30, "nan": float("nan"), "set": {1}}
