"""The tenant to which a request's reads are confined.

The API sets it once, where it learns who is asking. From there on no row of another tenant becomes a record,
and every page is of this tenant, so a route cannot forget. Only a query that sums rows must ask for `only`.
Writes are not confined: a route reads a thing before it changes it. Workers set no scope.
"""

from contextvars import ContextVar
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from taskhand._core.jobs import outward
from taskhand._core.jsonio import JsonObject

TENANT: ContextVar[str | None] = ContextVar("tenant", default=None)


def only(table: sa.FromClause) -> list[sa.ColumnElement[bool]]:
    """The condition that keeps a query of this table in scope, if it needs one."""
    tenant = TENANT.get()
    return [] if tenant is None or "tenant" not in table.c else [_Likely(table.c.tenant == tenant)]


def told(message: str | None, cause: str | None) -> str | None:
    """The jobs of `default` store a model's failure whole, which only the operator may read."""
    return outward.told(message, cause) if message and TENANT.get() is not None else message


def told_error(error: JsonObject | None) -> JsonObject | None:
    return {"code": error["code"], "message": told(error["message"], error["code"])} if error else None


class _Likely(FunctionElement[bool]):
    """Lacking statistics, SQLite would take a tenant's index to be as narrow as a conversation's."""

    inherit_cache = True


@compiles(_Likely)
def _likely(element: _Likely, compiler: Any, **options: Any) -> str:
    condition: str = compiler.process(element.clauses, **options)
    return f"likely({condition})" if compiler.dialect.name == "sqlite" else condition
