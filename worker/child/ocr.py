"""OCR in a shift: a page for each of the child's cores, while the engine rests."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing

from jobs.intake.ocr import OcrFailed, PageDamaged, Recognition, has_ocr
from jobs.store.scans import BLANK, UNSURE
from jobs.store.states import Directive
from jobs.store.step_types import Claim, Cost, Outcome
from worker.child.heartbeat import Heartbeat

_POLL_SECONDS = 0.05
_MOST_CPU_SECONDS = 1800  # A page takes a few seconds.
_NO_OCR = "The worker that took it has no Tesseract with English. Install it there and `retry`, or give --no-ocr."


def read_pages(
    claims: Sequence[Claim], heartbeat: Heartbeat, wait: Callable[[float], None] = time.sleep
) -> Iterator[tuple[Claim, Outcome]]:
    """Yield each page's outcome as it ends, and give up on the rest when the shift is told to stop."""
    task = claims[0].task
    if task.is_ocr_optional and not has_ocr(task.ocr_language):  # The job's other documents must not wait for it.
        yield from ((claim, Outcome(error=_NO_OCR)) for claim in claims)
        return
    with ExitStack() as stack:
        running = [
            (claim, stack.enter_context(closing(Recognition(claim.input.picture or b"", claim.task.ocr_language))))
            for claim in claims
        ]
        charged = dict.fromkeys((claim.attempt_id for claim in claims), 0.0)
        seconds = dict(charged)
        marked = time.monotonic()
        while running and heartbeat.directive is not Directive.STOP:
            wait(_POLL_SECONDS)
            share, marked = (time.monotonic() - marked) / len(running), time.monotonic()
            for claim, recognition in list(running):
                done, used = recognition.done(), recognition.cpu_seconds()
                if used > charged[claim.attempt_id]:
                    heartbeat.keep_going()
                    heartbeat.cpu_account.add(claim.attempt_id, used - charged[claim.attempt_id])
                    charged[claim.attempt_id] = used
                seconds[claim.attempt_id] += share
                if done or used > _MOST_CPU_SECONDS:
                    running.remove((claim, recognition))
                    yield claim, _outcome(recognition, Cost(ocr_seconds=seconds[claim.attempt_id]))


def _outcome(recognition: Recognition, cost: Cost) -> Outcome:
    if not recognition.done():
        recognition.close()
        return Outcome(error=f"OCR had not ended after {_MOST_CPU_SECONDS // 60} minutes.", cost=cost)
    try:
        text = recognition.text()
        if not text and recognition.is_blank():
            return Outcome(page_text=BLANK, cost=cost)
        return Outcome(page_text=text + UNSURE if text and recognition.is_unsure() else text, cost=cost)
    except PageDamaged:  # The rest of the scan is still worth having, and its note names the page.
        return Outcome(page_text=recognition.preface and recognition.preface + UNSURE, cost=cost)
    except OcrFailed as error:
        return Outcome(error=str(error), cost=cost)
