"""The client's options and results."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Generic, Literal, TypedDict

from pydantic import BaseModel, ValidationError
from typing_extensions import TypeVar  # has defaults, which `typing` gains in Python 3.13

from taskhand._core import values
from taskhand._core.jsonio import JsonObject, as_text
from taskhand._core.schemas.files import File
from taskhand._core.schemas.jobs import Failure, Job, Priority, Question, Step, Usage
from taskhand.errors import InvalidInputError, JobFailedError

Output = TypeVar("Output", default=Any)


class JobOptions(TypedDict, total=False):
    """The fields of `POST /v1/jobs`, and the key that makes a repeated submit return the same job."""

    idempotency_key: str | None
    input_file: str | None
    encoding: str | None
    files: Sequence[File | str | Path]
    """Stored files or their ids; a `Path` is uploaded first."""
    attachments: Sequence[JsonObject]
    context: JsonObject
    metadata: JsonObject
    conversation_id: str | None
    if_busy: Literal["enqueue", "reject", "interrupt"]
    output_schema: JsonObject | None
    user: str | None
    memory_scope: str | None
    priority: Priority
    run_at: datetime | None
    timeout_seconds: float | None
    expires_at: datetime | None
    budget_usd: float | None
    webhook_url: str | None
    task_type: str | None
    required_capabilities: Sequence[str]
    complexity: float | None


class _UploadOptions(TypedDict, total=False):
    idempotency_key: str | None
    budget_usd: float | None
    skip_bad_rows: bool
    attach: bool
    name: str | None
    webhook_url: str | None
    format: str | None
    column: str | None
    sheet: str | None
    delimiter: str | None
    quoting: bool
    encoding: str | None
    header_row: int | None
    first_row: int | None
    last_row: int | None
    decimal: str | None
    date_order: str | None


class BatchOptions(_UploadOptions, total=False):
    """The parameters of `POST /v1/batches`, and the key that makes a repeat return the same batch."""

    sample: int | None


class EvalOptions(_UploadOptions, total=False):
    """The parameters of `POST /v1/evals`, and the key that makes a repeat return the same eval."""

    expect: str | Sequence[str]
    model: str | Sequence[str]
    scorer: str | None
    judge: str | None
    repeat: int


class TypedJob(Job, Generic[Output]):
    """A job that was waited for. If it succeeded, `output` is of the type that was asked for."""

    output: Output


@dataclass(frozen=True)
class Reply(Generic[Output]):
    """What one turn of a conversation came to."""

    job: TypedJob[Output]
    steps: list[Step]

    @property
    def output(self) -> Output:
        """The job's output."""
        return self.job.output

    @property
    def question(self) -> Question | None:
        """Set if the turn has stopped at a question, which the next message answers."""
        return self.job.question

    @property
    def text(self) -> str:
        """The output, a typed one as JSON; or the question."""
        if self.question is not None:
            return self.question.question
        output = self.job.output
        if isinstance(output, BaseModel):
            return output.model_dump_json()
        return "" if output is None else as_text(output)

    @property
    def usage(self) -> Usage:
        """The tokens and cost of the turn, with its children."""
        return self.job.usage


def raise_unless_succeeded(job: Job) -> None:
    if job.status != "succeeded":
        error = job.error or Failure(code=job.status, message="it has no result")
        ended = "was cancelled" if job.status == "cancelled" else "failed"
        raise JobFailedError(f"job {job.id} {ended}: {error.message}", code=error.code, job=job)


def with_output_type(job: Job, output_type: type[Output] | None) -> TypedJob[Output]:
    output = job.output
    if output_type is not None and job.status == "succeeded":
        try:
            output = values.load(output_type, output)
        except ValidationError as error:
            fault = error.errors()[0]
            field = ".".join(map(str, ("output", *fault["loc"])))
            message = f"job {job.id} succeeded, but does not fit {error.title}: {field}: {fault['msg']}"
            raise InvalidInputError(message, code="invalid_output", job=job) from error
    return TypedJob.model_construct(**{**dict(job), "output": output})
