"""Names that are a tenant's own: conversation ids, schedule names and memory scopes. A stored format.

Such a name is qualified as it comes in, and made plain as it goes out. The default tenant's stay as they are.
"""

DEFAULT = "default"
HEADER = "Taskhand-Tenant"

_SEPARATOR = "\x1f"  # no name that a user chooses may hold a control character


def qualified(tenant: str, name: str) -> str:
    return name if tenant == DEFAULT else f"{tenant}{_SEPARATOR}{name}"


def bounds(tenant: str) -> tuple[str, str]:
    """Its qualified names, and no others, sort strictly between these two. Not for the default tenant."""
    return tenant + _SEPARATOR, tenant + chr(ord(_SEPARATOR) + 1)


def plain(stored: str) -> str:
    return stored.rpartition(_SEPARATOR)[2]


def owner(stored: str) -> str:
    return stored.rpartition(_SEPARATOR)[0] or DEFAULT
