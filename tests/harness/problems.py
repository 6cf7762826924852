"""Checking a refusal."""

from taskhand._core.schemas.jobs import ProblemDetails


def refused(response, status, code):
    """The `detail` of a response that must be this problem."""
    __tracebackhide__ = True
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    problem = ProblemDetails.model_validate(response.json())
    assert (problem.status, problem.code) == (status, code), problem
    return problem.detail
