"""What the API's routes for files give, shared with the client and with tools."""

from pydantic import BaseModel, ConfigDict, Field


class File(BaseModel):
    """Stored bytes, which never change."""

    model_config = ConfigDict(frozen=True)

    id: str
    name: str
    media_type: str
    size: int = Field(description="In bytes.")
    sha256: str
