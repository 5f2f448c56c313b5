"""The scheduler against a scripted model, which keeps each sequence's tokens and checks every batch."""

import itertools
import random
import statistics
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from worker.engine.request import Feed, Request, Wait
from worker.engine.scheduler import HEAD_START_SECONDS, Scheduler
from worker.models.sizing import Limits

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


class Context:
    """Sequences as lists of cells, which copies share."""

    def __init__(self, limits):
        self.limits, self.sequences, self.owners = limits, {0: [[token] for token in PREFIX]}, {}

    def run(self, batch):
        sequences, limits = self.sequences, self.limits
        assert 0 < batch.tokens <= limits.batch_tokens
        for sequence in batch.cleared:
            sequences.pop(sequence, None)
            self.owners.pop(sequence, None)
        self._copy(batch.copies)
        for chunk in batch.chunks:
            cells = [[token] for token in chunk.tokens]
            for sequence in (chunk.sequence, *chunk.also_for):
                assert chunk.position == len(sequences.setdefault(sequence, [])) and sequence < limits.sequences
                sequences[sequence] += cells
                self.owners[sequence] = chunk.request
        self._copy(batch.kept)
        assert len({id(cell) for cells in sequences.values() for cell in cells}) <= limits.context_tokens
        wanted = [chunk.sequence for chunk in batch.chunks if chunk.wants_logits]
        return {sequence: [token for (token,) in sequences[sequence]] for sequence in wanted}

    def _copy(self, pairs):
        for source, target in pairs:
            assert target not in self.sequences and target < self.limits.sequences
            self.sequences[target] = list(self.sequences[source])


def drive(limits, requests):
    scheduler, todo = Scheduler(limits, len(PREFIX)), list(requests)
    context, finished, batches = Context(limits), [], []
    while todo or not scheduler.idle:
        while todo and scheduler.wants_request:
            scheduler.add(todo.pop(0))
        batch = scheduler.choose()
        logits = context.run(batch)
        running = set(context.owners.values())
        assert len(running) <= limits.slots
        if not any(request.standalone for request in running):
            assert len(PREFIX) + sum(request.reserved_tokens for request in running) <= limits.context_tokens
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


@given(
    st.lists(st.tuples(st.integers(1, 900), st.lists(st.integers(1, 9), max_size=4)), min_size=1, max_size=25),
    st.builds(Limits, st.integers(1, 8), st.integers(1000, 4000), st.integers(16, 1024), st.integers(16, 2048)),
)
def test_each_round_starts_from_the_text_alone_once_the_round_before_has_ended(shapes, limits):
    seen = [[] for _ in shapes]

    def feeds(number, done):
        body, widths = shapes[number]
        assert len(seen[number]) == sum(widths[:done])
        if done == len(widths):
            return []

        def question(token):
            return Feed([token], lambda logits: seen[number].append(logits == [*PREFIX, *[number] * body, token]) or [])

        return [*(question(-1 - n) for n in range(widths[done])), Wait(resume=partial(feeds, number, done + 1))]

    shapes = [(body, [1, *widths]) for body, widths in shapes]
    requests = [Request(Feed([n] * body, feeds(n, 0), 1), body + 9) for n, (body, _) in enumerate(shapes)]
    finished, _ = drive(limits, requests)
    assert len(finished) == len(requests) and seen == [[True] * sum(widths) for _, widths in shapes]


def test_a_slot_is_refilled_while_its_neighbour_still_writes():
    long, *short = (make_request(number, 5, 0, output, []) for number, output in enumerate([50, 2, 2, 2]))
    finished, batches = drive(Limits(2, 1000, 64), [long, *short])
    assert finished == [*short, long]
    assert max(len(batch.shares) for batch in batches if batch.decoded_tokens) == 2


def test_a_document_is_one_batch_with_its_own_questions_and_what_its_neighbours_write():
    requests = [make_request(number, 500, 0, 3, []) for number in range(4)]
    _, batches = drive(Limits(4, 4000, 2048), requests)
    reading = [(batch.tokens - batch.decoded_tokens, batch.decoded_tokens) for batch in batches[:4]]
    assert reading == [(502, 0), (502, 1), (502, 2), (502, 3)]
    assert [batch.chunks[-1].request for batch in batches[:4]] == requests


def test_no_token_goes_to_two_sequences_of_a_model_that_refuses_it():
    scheduler = Scheduler(Limits(4, 4000, 2048), 0, most_sharing=1)
    scheduler.add(make_request(0, 500, 0, 3, []))
    assert [(len(chunk.tokens), chunk.also_for) for chunk in scheduler.choose().chunks] == [(500, ())]


def test_a_request_larger_than_the_pool_is_refused():
    with pytest.raises(ValueError, match="no room"):
        Scheduler(Limits(2, 100, 64), 3).add(make_request(0, 99, 0, 0, []))


def make_completion(prompt, output_tokens, urgent=False):
    """It reserves its cells as it goes, and checks at each token that its sequence holds all before it."""

    def then(logits):
        assert logits == history
        if len(history) - len(prompt) == output_tokens:
            return []
        history.append(-len(history))
        request.reserved_tokens = max(request.reserved_tokens, len(history))
        return [Feed(history[-1:], then, generated=True)]

    history = list(prompt)
    request = Request(Feed(list(prompt), then), len(prompt), standalone=True, urgent=urgent)
    return request


@pytest.mark.parametrize("slots", [1, 16])
def test_a_beginning_that_requests_share_is_computed_once(slots):
    requests = [make_completion([1] * 900 + [10 + number] * 20, 3) for number in range(40)]
    finished, batches = drive(Limits(slots, 2000, 512), requests)
    assert len(finished) == 40
    assert sum(request.prompt_tokens for request in requests) == 900 + 40 * 20
    assert [request.cached_tokens for request in requests] == [0] + [900] * 39
    # Its cells are counted once too, or only two would fit.
    assert max(batch.decoded_tokens for batch in batches) >= slots - 1


def test_a_chats_next_turn_goes_on_from_its_last_prompt_until_that_is_forgotten():
    scheduler, context, prompt = Scheduler(limits := Limits(8, 2000, 512), 3), Context(limits), []

    def turn():
        prompt.extend([len(prompt)] * 50)
        scheduler.add(request := make_completion(prompt, 2, urgent=True))
        while not scheduler.idle:
            scheduler.record(batch := scheduler.choose(), context.run(batch), 1)
        return request.prompt_tokens

    assert [turn() for _ in range(12)] == [50] * 12
    scheduler.forget()
    assert turn() == 13 * 50


def test_an_urgent_request_is_in_the_very_next_batch_and_evicts_only_what_it_must():
    scheduler, context = Scheduler(limits := Limits(4, 1000, 512), 3), Context(limits)
    documents = [make_request(number, 290, 0, 30, []) for number in range(3)]
    for document in documents:
        scheduler.add(document)
        scheduler.record(batch := scheduler.choose(), context.run(batch), 1)
    scheduler.add(chat := make_completion([5] * 100, 4, urgent=True))
    for _ in range(5):
        finished = scheduler.record(batch := scheduler.choose(), context.run(batch), 0.1)
        assert list(batch.shares) == [chat]
    assert (finished, scheduler.evicted) == ([chat], documents[2:])
    assert set(scheduler.choose().shares) == set(documents[:2])


@pytest.mark.parametrize("seed", range(150))
def test_chats_that_come_grow_and_hang_up_among_other_work_never_overfill_or_stall_the_context(seed):
    draw = random.Random(seed)
    limits = Limits(draw.randint(1, 8), draw.randint(420, 1200), draw.randint(16, 300), draw.randint(16, 400))
    limits = replace(limits, chat_sequences=draw.choice([0, 1, 16]))
    scheduler, context, makers = Scheduler(limits, len(PREFIX)), Context(limits), {}

    def add(make):
        makers[request := make()] = make
        scheduler.add(request)

    def completion(urgent):
        prompt = [token for _ in range(draw.randint(1, 6)) for token in [draw.randint(1, 2)] * draw.choice([1, 20, 50])]
        output_tokens = draw.choice([0, 3, 100])
        return lambda: make_completion(prompt, output_tokens, urgent)

    def document():
        shape = (draw.randint(1, 300), draw.randint(0, 5), draw.randint(0, 12))
        return lambda: make_request(9, *shape, [])

    for turn in range(50_000):
        while turn < 100 and scheduler.wants_request:
            add(document() if seed % 2 else completion(urgent=False))
        for _ in range(draw.choice([0] * 30 + [1, 1, 9]) if turn < 100 else 0):
            add(completion(urgent=True))
        if makers and turn < 100 and draw.random() < 0.05:
            scheduler.drop(gone := draw.choice(list(makers)))
            del makers[gone]
        if scheduler.idle and turn >= 100:
            break
        if not scheduler.idle:
            for request in scheduler.record(batch := scheduler.choose(), context.run(batch), 1):
                del makers[request]
            assert len({request.urgent for request in batch.shares}) == 1
            while scheduler.evicted:
                add(makers.pop(scheduler.evicted.pop()))
    assert not makers


TOKEN_SECONDS = 0.01


def contend(limits, clients, new_chat, new_work, batch_count):
    """Run clients that chat without a pause beside an endless job. Yield each batch and the requests that it ended."""
    scheduler, context, makers = Scheduler(limits, len(PREFIX)), Context(limits), {}

    def add(make):
        makers[request := make()] = make
        scheduler.add(request)

    for _ in range(batch_count):
        while sum(request.urgent for request in makers) < clients:
            add(new_chat())
        while scheduler.wants_request:
            add(new_work())
        batch = scheduler.choose()
        finished = scheduler.record(batch, context.run(batch), batch.tokens * TOKEN_SECONDS)
        for request in finished:
            del makers[request]
        while scheduler.evicted:
            add(makers.pop(scheduler.evicted.pop()))
        yield batch, finished


@pytest.mark.parametrize("seed", range(30))
def test_ceaseless_chat_of_any_size_leaves_a_job_a_third_of_the_time_and_is_still_answered(seed):
    draw = random.Random(seed)
    limits = Limits(draw.choice([1, 4, 16]), 600, draw.randint(64, 200), 64, chat_sequences=draw.choice([0, 16]))
    longest_chat, longest_work = draw.choice([20, 200, 560]), draw.choice([20, 150, 500])

    def completion(longest, urgent):
        prompt, output_tokens = [draw.randrange(10, 10**6)] * draw.randint(longest // 2, longest), draw.randint(0, 30)
        return lambda: make_completion(prompt, output_tokens, urgent)

    def document():
        shape = (draw.randint(1, longest_work), draw.randint(0, 5), draw.randint(0, 12))
        return lambda: make_request(9, *shape, [])

    new_work = document if seed % 2 else lambda: completion(longest_work, urgent=False)
    spent, useful = Counter(), Counter()  # tokens, by whether they are chat's
    clients = draw.choice([1, 2, 40])
    for batch, finished in contend(limits, clients, lambda: completion(longest_chat, urgent=True), new_work, 800):
        spent[batch.chunks[0].request.urgent] += batch.tokens
        for request in finished:
            useful[request.urgent] += request.prompt_tokens + request.decoded_tokens
        # Chat may be ahead by its head start, a batch, and the answers that were under way when its time ran out.
        lead = HEAD_START_SECONDS / TOKEN_SECONDS + limits.batch_tokens + limits.context_tokens
        assert spent[True] <= 2 * spent[False] + lead
    # Evictions waste some work where one chat nearly fills the context.
    assert useful[False] > max(0, 0.8 * (spent[False] - limits.context_tokens))
    assert useful[True] >= 0.5 * spent[True] > 0


@pytest.mark.parametrize(("chat_tokens", "work_tokens", "least_at_once"), [(5, 5, 4), (900, 330, 3)])
def test_a_crowd_of_chats_leaves_a_job_a_third_of_the_slots_and_the_context(chat_tokens, work_tokens, least_at_once):
    numbers = itertools.count(10)

    def maker(prompt_tokens, output_tokens, urgent):
        prompt = [next(numbers)] * prompt_tokens
        return lambda: make_completion(prompt, output_tokens, urgent)

    new_chat, new_work = partial(maker, chat_tokens, 60, True), partial(maker, work_tokens, 20, False)
    batches = [batch for batch, _ in contend(Limits(12, 3300, 256, chat_sequences=16), 128, new_chat, new_work, 400)]
    widths = [len(batch.shares) for batch in batches if not batch.chunks[0].request.urgent]
    assert statistics.median(widths) >= least_at_once
