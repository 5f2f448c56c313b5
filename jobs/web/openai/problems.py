"""Telling a caller what went wrong, in the form that OpenAI's clients read."""

from fastapi.responses import JSONResponse

from jobs.completions.errors import ApiError


def problem(error: ApiError) -> JSONResponse:
    headers = {"Retry-After": str(error.retry_seconds)} if error.retry_seconds else None
    return JSONResponse(error.body(), error.status, headers)
