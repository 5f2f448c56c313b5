"""The benchmark's parts. Their results' field names are the keys of `bench --json`."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import fmean, stdev

from jobs.reporting.latency import Spread, token_times
from jobs.reporting.prices import Prices, per_million
from jobs.reporting.timeline import ratio
from jobs.settings import Settings
from jobs.store.energy import MeterSample, join_sources
from jobs.store.step_types import EngineWork
from worker.bench.counters import Counters, measure
from worker.bench.loads import Loads
from worker.engine.model import Interrupted, Model
from worker.engine.runner import Runner
from worker.engine.scheduler import Limits
from worker.host import sensors
from worker.host.placement import CoreSet, pin
from worker.host.power import Sampler
from worker.host.topology import Machine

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
            sensors.temperature_celsius(self._settings.hwmon_dir),
            sensors.clock_mhz(cpus),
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
