"""The benchmark's parts. Their results' field names are the keys of `bench --json`."""

import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean, stdev

from jobs.settings import Settings
from jobs.stats.figures import Prices, Spread, per_million, token_times
from jobs.stats.timeline import ratio
from jobs.store.energy import MeterSample, join_sources
from jobs.store.step_types import EngineWork
from worker.diagnostics.counters import Counters, measure
from worker.engine.model import Interrupted, Model
from worker.engine.request import Feed, Logits, Request
from worker.engine.runner import Engine, Runner
from worker.host import sysfs
from worker.host.placement import CoreSet, pin
from worker.host.power import Sampler
from worker.host.topology import Machine
from worker.models.sizing import Limits

# Synthetic work for the engine: random tokens in, random tokens out, as llama-bench does it.


@dataclass
class Answered:
    """One request. Its times are from when it was sent."""

    first_token_seconds: float = 0.0
    last_token_seconds: float = 0.0
    tokens: int = 0


class Loads:
    def __init__(self, runner: Runner, vocabulary_size: int, on_turn: Callable[[], None]) -> None:
        self._runner = runner
        self._vocabulary_size = vocabulary_size
        self._on_turn = on_turn
        self._random = random.Random(0)

    def prompt_processing(self, tokens: int) -> float:
        """Tokens a second, of one prompt in an empty context."""
        return tokens / self._alone(self._request(tokens, 1, Answered()))

    def text_generation(self, tokens: int) -> float:
        """Tokens a second, one at a time from an empty context, with no sampling."""
        return tokens / self._alone(self._request(1, tokens, Answered()))

    def streams(
        self, count: int, prompt_tokens: int, output_tokens: int, more: Callable[[int], bool]
    ) -> Iterator[tuple[Engine, list[Answered]]]:
        """Keeps `count` requests in flight while `more`, given how many were sent, says so. Yields at every batch."""
        engine, sent = Engine(self._runner, []), 0
        flying: dict[Request, Answered] = {}
        while True:
            while len(flying) < count and more(sent):
                answered, sent = Answered(), sent + 1
                request = self._request(prompt_tokens, output_tokens, answered)
                flying[request] = answered
                engine.scheduler.add(request)
            if not flying:
                return
            finished = engine.turn()
            self._on_turn()
            yield engine, [flying.pop(request) for request in finished]

    def _alone(self, request: Request) -> float:
        engine = Engine(self._runner, [])
        engine.scheduler.add(request)
        while not engine.scheduler.idle:
            engine.turn()
            self._on_turn()
        return request.prefill_seconds + request.decode_seconds

    def _request(self, prompt_tokens: int, output_tokens: int, answered: Answered) -> Request:
        sent_at = time.perf_counter()

        def then(_logits: Logits) -> list[Feed]:
            answered.tokens += 1
            answered.last_token_seconds = time.perf_counter() - sent_at
            answered.first_token_seconds = answered.first_token_seconds or answered.last_token_seconds
            return [Feed(self._tokens(1), then, generated=True)] if answered.tokens < output_tokens else []

        return Request(Feed(self._tokens(prompt_tokens), then), prompt_tokens + output_tokens)

    def _tokens(self, count: int) -> list[int]:
        return [self._random.randrange(self._vocabulary_size) for _ in range(count)]


PP_TOKENS, TG_TOKENS = 512, 128
_SAMPLE_SECONDS = 3
_FEWEST_REQUESTS = 3
_SUSTAIN_STREAMS = 4
_SUSTAIN_PERIODS = 12
_FEWEST_COUNTED_SECONDS = 0.5


@dataclass(frozen=True)
class Rate:
    mean: float
    deviation: float
    samples: list[float]


@dataclass(frozen=True)
class ThreadsResult:
    threads: int
    cpus: list[int]
    pp512_tokens_per_second: Rate
    tg128_tokens_per_second: Rate


@dataclass(frozen=True)
class StreamsResult:
    streams: int
    requests: int
    latency_seconds: Spread | None
    ttft_seconds: Spread | None
    itl_seconds: Spread | None
    tpot_seconds: Spread | None
    output_tokens_per_second: float
    watts: float
    joules_per_output_token: float
    energy_source: str | None
    energy_scope: str | None
    cost_per_million_output_tokens: float | None


@dataclass(frozen=True)
class SustainedPeriod:
    seconds: float  # at its end
    prefill_tokens_per_second: float | None
    decode_tokens_per_second: float | None
    watts: float
    energy_source: str | None
    energy_scope: str | None
    temperature_celsius: float | None
    clock_mhz: float | None


def thread_choices(machine: Machine, core_sets: Sequence[CoreSet], wanted: Sequence[int] | None) -> list[list[int]]:
    """CPUs for half the physical cores, all of them and all logical ones. Siblings are the last to be added."""
    physical = [cpu for core_set in core_sets for cpu in core_set.cpus]
    siblings = [cpu for core in machine.cores if set(core.cpus) & set(physical) for cpu in core.cpus]
    logical = physical + sorted(machine.allowed_cpus.intersection(siblings).difference(physical))
    most = len(logical) if machine.cpu_quota is None else max(len(physical), min(len(logical), int(machine.cpu_quota)))
    counts = sorted({max(1, len(physical) // 2), len(physical), most}) if wanted is None else wanted
    return [[logical[number % len(logical)] for number in range(count)] for count in counts]


def stream_limits(streams: int, request_tokens: int, batch_tokens: int) -> Limits:
    return Limits(streams, max(batch_tokens, streams * request_tokens), batch_tokens)


def drift(periods: Sequence[SustainedPeriod]) -> dict[str, float | None]:
    """The change from the first third of the run to the last, as a share."""

    def change(name: str) -> float | None:
        values = [value for period in periods if (value := getattr(period, name))]
        third = max(1, len(values) // 3)
        return fmean(values[-third:]) / fmean(values[:third]) - 1 if len(values) > 1 else None

    return {name: change(name) for name in ("prefill_tokens_per_second", "decode_tokens_per_second", "watts")}


class Suite:
    def __init__(
        self,
        settings: Settings,
        machine: Machine,
        model: Model,
        sampler: Sampler,
        show: Callable[[str, float, float], None],
        stop: threading.Event,
    ) -> None:
        self._settings = settings
        self._can_pin = machine.can_pin
        self._model = model
        self._sampler = sampler
        self._show = show
        self._stop = stop
        self._readings: list[MeterSample] = []
        self._sampled_at = time.monotonic()

    def threads(self, cpus: list[int], repetitions: int) -> ThreadsResult:
        limits, what = (
            stream_limits(1, PP_TOKENS, self._settings.batch_tokens),
            f"pp512 and tg128, threads: {len(cpus)}",
        )
        with self._loads(cpus, limits) as loads:
            loads.prompt_processing(PP_TOKENS)  # the warm-up, as llama-bench's
            loads.text_generation(1)
            pairs = []
            for done in range(repetitions):
                self._show(what, done, repetitions)
                pairs.append((loads.prompt_processing(PP_TOKENS), loads.text_generation(TG_TOKENS)))
        rates = (Rate(fmean(s), stdev(s) if repetitions > 1 else 0.0, list(s)) for s in zip(*pairs, strict=True))
        return ThreadsResult(len(cpus), sorted(set(cpus)), *rates)

    def streams(self, cpus: Sequence[int], count: int, prompt_tokens: int, output_tokens: int) -> StreamsResult:
        total, answers = count * -(-_FEWEST_REQUESTS // count), []
        with self._loads(
            cpus, stream_limits(count, prompt_tokens + output_tokens, self._settings.batch_tokens)
        ) as loads:
            loads.prompt_processing(prompt_tokens)
            self._energy()
            for engine, finished in loads.streams(count, prompt_tokens, output_tokens, lambda sent: sent < total):
                answers += finished
                done = engine.work.prompt_tokens + engine.work.decoded_tokens
                self._show(f"Streams: {count}", done, total * (prompt_tokens + output_tokens))
            joules, seconds, source, scope = self._energy()
        written = total * output_tokens
        return StreamsResult(
            streams=count,
            requests=total,
            latency_seconds=Spread.of(answer.last_token_seconds for answer in answers),
            **token_times([(one.first_token_seconds, one.last_token_seconds, one.tokens) for one in answers]),
            output_tokens_per_second=written / seconds,
            watts=joules / seconds,
            joules_per_output_token=joules / written,
            energy_source=source,
            energy_scope=scope,
            cost_per_million_output_tokens=per_million(Prices.of(self._settings).cost(joules, seconds), written),
        )

    def sustain(
        self, cpus: Sequence[int], seconds: float, prompt_tokens: int, output_tokens: int
    ) -> list[SustainedPeriod]:
        """A period ends with a round of requests, so that each has the same mix of prefill and decode."""
        limits = stream_limits(_SUSTAIN_STREAMS, prompt_tokens + output_tokens, self._settings.batch_tokens)
        periods: list[SustainedPeriod] = []
        with self._loads(cpus, limits) as loads:
            loads.prompt_processing(prompt_tokens)
            self._energy()
            started, before, ends = time.monotonic(), EngineWork(), [0.0]
            for engine, finished in loads.streams(
                _SUSTAIN_STREAMS, prompt_tokens, output_tokens, lambda _: ends[-1] < seconds
            ):
                self._show("Sustained", elapsed := time.monotonic() - started, seconds)
                if finished and elapsed >= min(seconds, ends[-1] + seconds / _SUSTAIN_PERIODS):
                    periods.append(self._period(cpus, elapsed, engine.work - before))
                    before = engine.work
                    ends.append(elapsed)
        return periods

    def counters(self, cpus: Sequence[int]) -> Counters:
        """Over pp512 and over tg128, which a very small model repeats so that perf has enough to see."""

        def stretch(done: int, load: Callable[[int], float], tokens: int) -> int:
            self._show("Counters", done, 2)
            total, until = 0, time.monotonic() + _FEWEST_COUNTED_SECONDS
            while not total or time.monotonic() < until:
                load(tokens)
                total += tokens
            return total

        with self._loads(cpus, stream_limits(1, PP_TOKENS, self._settings.batch_tokens)) as loads:
            loads.prompt_processing(PP_TOKENS)
            loads.text_generation(1)
            counted = measure(
                lambda: stretch(0, loads.prompt_processing, PP_TOKENS),
                lambda: stretch(1, loads.text_generation, TG_TOKENS),
            )
        if self._stop.is_set():  # Ctrl-C reaches perf too, which would pass for a failure of perf's
            raise Interrupted
        return counted

    def _period(self, cpus: Sequence[int], elapsed: float, work: EngineWork) -> SustainedPeriod:
        joules, seconds, source, scope = self._energy()
        return SustainedPeriod(
            elapsed,
            ratio(work.prompt_tokens, work.prefill_seconds),
            ratio(work.decoded_tokens, work.decode_seconds),
            joules / seconds,
            source,
            scope,
            sysfs.temperature_celsius(self._settings.hwmon_dir),
            sysfs.clock_mhz(cpus),
        )

    @contextmanager
    def _loads(self, cpus: Sequence[int], limits: Limits) -> Iterator[Loads]:
        if self._can_pin:
            pin(tuple(cpus))
        runner = Runner(self._model, limits, len(cpus))
        runner.keep_going = lambda: not self._stop.is_set()
        try:
            yield Loads(runner, self._model.vocabulary.size, self._sample_if_due)
        finally:
            runner.close()

    def _sample_if_due(self) -> None:
        if time.monotonic() - self._sampled_at >= _SAMPLE_SECONDS:
            self._readings.append(self._sampler.sample())
            self._sampled_at = time.monotonic()

    def _energy(self) -> tuple[float, float, str | None, str | None]:
        """The host's joules since the last call, over how many seconds, with their source and scope."""
        readings, self._readings, self._sampled_at = [*self._readings, self._sampler.sample()], [], time.monotonic()
        sources, scopes = (join_sources(*(getattr(one, name) for one in readings)) for name in ("source", "scope"))
        return sum(one.joules for one in readings), max(1e-6, readings[-1].until - readings[0].since), sources, scopes
