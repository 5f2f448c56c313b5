"""The scheduler against a scripted model, which keeps each sequence's tokens and checks every batch."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.engine.request import Feed, Request
from worker.engine.scheduler import Limits, Scheduler

PREFIX = [7, 7, 7]


def make_request(number, body_tokens, paths, output_tokens, seen):
    """The shape of a reading. Its scripted logits are the sequence's whole content, which each branch checks."""
    body = [number] * body_tokens

    def expect(history, then):
        def check(logits):
            assert logits == PREFIX + history
            seen.append(number)
            return then()

        return check

    def write(history, left):
        after = [*history, -3]
        return [Feed([-3], expect(after, lambda: write(after, left - 1)), generated=True)] if left else []

    def branch():
        return [Feed([-10 - path], expect([*body, -1, -10 - path], list)) for path in range(paths)]

    label = Feed([-1], expect([*body, -1], branch), forks=int(paths > 1))
    summary = Feed([-2], expect([*body, -2], lambda: write([*body, -2], output_tokens)))
    return Request(Feed(body, [label, summary], 1 + label.forks), body_tokens + 2 + paths + output_tokens)


def drive(limits, requests):
    scheduler, todo = Scheduler(limits, len(PREFIX)), list(requests)
    sequences, owners, finished, batches = {0: PREFIX}, {}, [], []
    while todo or not scheduler.idle:
        while todo and scheduler.wants_request:
            scheduler.add(todo.pop(0))
        batch = scheduler.choose()
        assert 0 < sum(len(chunk.tokens) for chunk in batch.chunks) <= limits.batch_tokens
        for sequence in batch.cleared:
            del sequences[sequence], owners[sequence]
        for source, target in batch.copies:
            assert target not in sequences and target < limits.sequences
            sequences[target] = list(sequences[source])
        for chunk in batch.chunks:
            for sequence in (chunk.sequence, *chunk.also_for):
                assert chunk.position == len(sequences[sequence])
                sequences[sequence] += chunk.tokens
                owners[sequence] = chunk.request
        running = set(owners.values())
        assert len(running) <= limits.slots
        assert len(PREFIX) + sum(request.reserved_tokens for request in running) <= limits.context_tokens
        logits = {chunk.sequence: sequences[chunk.sequence] for chunk in batch.chunks if chunk.wants_logits}
        finished += scheduler.record(batch, logits, seconds=1.0)
        batches.append(batch)
    return finished, batches


@given(
    st.lists(st.tuples(st.integers(1, 900), st.integers(0, 9), st.integers(0, 12)), min_size=1, max_size=25),
    st.builds(Limits, st.integers(1, 8), st.integers(1000, 4000), st.integers(16, 1024), st.integers(16, 2048)),
)
def test_every_branch_sees_its_own_history_and_time_is_counted_once(shapes, limits):
    seen = []
    requests = [make_request(number, *shape, seen) for number, shape in enumerate(shapes)]
    finished, batches = drive(limits, requests)
    assert sorted(map(requests.index, finished)) == list(range(len(requests)))
    for number, (request, (body, paths, output)) in enumerate(zip(requests, shapes, strict=True)):
        assert seen.count(number) == 2 + paths + output
        assert (request.prompt_tokens, request.decoded_tokens) == (body + 2 + paths, output)
    assert sum(request.prefill_seconds + request.decode_seconds for request in requests) == pytest.approx(len(batches))


def test_a_slot_is_refilled_while_its_neighbour_still_writes():
    long, *short = (make_request(number, 5, 0, output, []) for number, output in enumerate([50, 2, 2, 2]))
    finished, batches = drive(Limits(2, 1000, 64), [long, *short])
    assert finished == [*short, long]
    assert max(len(batch.chunks) for batch in batches if batch.decoded_tokens) == 2


def test_a_document_is_one_batch_with_its_own_questions_and_nothing_of_its_neighbours():
    requests = [make_request(number, 500, 0, 3, []) for number in range(4)]
    _, batches = drive(Limits(4, 4000, 2048), requests)
    reading = [(batch.tokens, list(batch.shares)) for batch in batches if not batch.decoded_tokens]
    assert reading == [(502, [request]) for request in requests]


def test_no_token_goes_to_two_sequences_of_a_model_that_refuses_it():
    scheduler = Scheduler(Limits(4, 4000, 2048), 0, most_sharing=1)
    scheduler.add(make_request(0, 500, 0, 3, []))
    assert [(len(chunk.tokens), chunk.also_for) for chunk in scheduler.choose().chunks] == [(500, ())]


def test_a_request_larger_than_the_pool_is_refused():
    with pytest.raises(ValueError, match="no room"):
        Scheduler(Limits(2, 100, 64), 3).add(make_request(0, 99, 0, 0, []))
