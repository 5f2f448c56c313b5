"""`--second-opinion`: a job's second pass, in which another model answers the rows that the first left in doubt.

A row is `succeeded` from its first answer on, so nothing that befalls the second pass can leave it unanswered.
"""

from enum import StrEnum


class Opinion(StrEnum):
    """Where a row's second opinion stands."""

    WAITING = "waiting"
    GIVEN = "given"
    FAILED = "failed"
    CANCELLED = "cancelled"


#: What a document holds if it needs no second opinion.
NO_OPINION = dict.fromkeys(("second_opinion", "second_error", "second_model", "second_key", "first_answers"))
