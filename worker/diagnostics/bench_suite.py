"""The benchmark's parts. Each returns its part of `bench --json`."""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from statistics import fmean, stdev
from typing import Any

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

Show = Callable[[str, float, float], None]
PP_TOKENS, TG_TOKENS = 512, 128
_SAMPLE_SECONDS = 3
_FEWEST_REQUESTS = 3
_SUSTAIN_STREAMS = 4
_SUSTAIN_PERIODS = 12
_FEWEST_COUNTED_SECONDS = 0.5


class _Loads:
    """Synthetic work for the engine: random tokens in and out, as in llama-bench."""

    def __init__(self, runner: Runner, vocabulary_size: int, on_turn: Callable[[], None]) -> None:
        self._runner = runner
        self._vocabulary_size = vocabulary_size
        self._on_turn = on_turn
        self._random = random.Random(0)

    def prompt_processing(self, tokens: int) -> float:
        """Measure the tokens a second of one prompt in an empty context."""
        return tokens / self._time_alone(tokens, 1)

    def text_generation(self, tokens: int) -> float:
        """Measure the tokens a second of decoding from an empty context, with no sampling."""
        return tokens / self._time_alone(1, tokens)

    def streams(
        self, count: int, prompt_tokens: int, output_tokens: int, more: Callable[[int], bool]
    ) -> Iterator[tuple[Engine, list[list[float]]]]:
        """Keep `count` requests in flight while `more(sent)` holds. Yield each batch's finished requests' times."""
        engine = Engine(self._runner, [])
        sent = 0
        flying: dict[Request, list[float]] = {}
        while True:
            while len(flying) < count and more(sent):
                request, times = self._request(prompt_tokens, output_tokens)
                flying[request] = times
                sent += 1
                engine.scheduler.add(request)
            if not flying:
                return
            finished = engine.turn()
            self._on_turn()
            yield engine, [flying.pop(request) for request in finished]

    def _time_alone(self, prompt_tokens: int, output_tokens: int) -> float:
        request, _ = self._request(prompt_tokens, output_tokens)
        engine = Engine(self._runner, [])
        engine.scheduler.add(request)
        while not engine.scheduler.idle:
            engine.turn()
            self._on_turn()
        return request.prefill_seconds + request.decode_seconds

    def _request(self, prompt_tokens: int, output_tokens: int) -> tuple[Request, list[float]]:
        """Return a request, and a list that fills with the seconds from now to each of its output tokens."""
        times: list[float] = []
        sent_at = time.perf_counter()

        def then(_logits: Logits) -> list[Feed]:
            times.append(time.perf_counter() - sent_at)
            return [Feed(self._tokens(1), then, generated=True)] if len(times) < output_tokens else []

        return Request(Feed(self._tokens(prompt_tokens), then), prompt_tokens + output_tokens), times

    def _tokens(self, count: int) -> list[int]:
        return [self._random.randrange(self._vocabulary_size) for _ in range(count)]


def _rate(samples: list[float]) -> dict[str, Any]:
    return {"mean": fmean(samples), "deviation": stdev(samples) if len(samples) > 1 else 0.0, "samples": samples}


def thread_choices(machine: Machine, core_sets: Sequence[CoreSet], wanted: Sequence[int] | None) -> list[list[int]]:
    """Return the CPUs for each thread count: by default half the cores, all, and all with their SMT siblings."""
    physical = [cpu for core_set in core_sets for cpu in core_set.cpus]
    siblings = [cpu for core in machine.cores if set(core.cpus) & set(physical) for cpu in core.cpus]
    logical = physical + sorted(machine.allowed_cpus.intersection(siblings).difference(physical))
    most = len(logical) if machine.cpu_quota is None else max(len(physical), min(len(logical), int(machine.cpu_quota)))
    counts = sorted({max(1, len(physical) // 2), len(physical), most}) if wanted is None else wanted
    return [[logical[number % len(logical)] for number in range(count)] for count in counts]


def stream_limits(streams: int, request_tokens: int, batch_tokens: int) -> Limits:
    return Limits(streams, max(batch_tokens, streams * request_tokens), batch_tokens)


def drift(periods: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    """Return each figure's relative change from the first third of the run to the last."""

    def change(name: str) -> float | None:
        values = [period[name] for period in periods if period[name]]
        third = max(1, len(values) // 3)
        return fmean(values[-third:]) / fmean(values[:third]) - 1 if len(values) > 1 else None

    return {name: change(name) for name in ("prefill_tokens_per_second", "decode_tokens_per_second", "watts")}


@dataclass
class Suite:
    settings: Settings
    machine: Machine
    model: Model
    sampler: Sampler
    show: Show
    keep_going: Callable[[], bool]
    prompt_tokens: int  # of each request, in `streams` and `sustain`
    output_tokens: int

    def __post_init__(self) -> None:
        self._readings: list[MeterSample] = []
        self._sampled_at = time.monotonic()

    def threads(self, cpus: list[int], repetitions: int) -> dict[str, Any]:
        with self._loads(cpus, 1, PP_TOKENS) as loads:
            loads.prompt_processing(PP_TOKENS)  # llama-bench warms up in the same way.
            loads.text_generation(1)
            prefill, decode = [], []
            for done in range(repetitions):
                self.show(f"pp512 and tg128, threads: {len(cpus)}", done, repetitions)
                prefill.append(loads.prompt_processing(PP_TOKENS))
                decode.append(loads.text_generation(TG_TOKENS))
        rates = {"pp512_tokens_per_second": _rate(prefill), "tg128_tokens_per_second": _rate(decode)}
        return {"threads": len(cpus), "cpus": sorted(set(cpus)), **rates}

    def streams(self, cpus: Sequence[int], count: int) -> dict[str, Any]:
        total = count * math.ceil(_FEWEST_REQUESTS / count)
        request_tokens = self.prompt_tokens + self.output_tokens
        answers = []
        with self._loads(cpus, count, request_tokens) as loads:
            loads.prompt_processing(self.prompt_tokens)
            self._energy()
            for engine, finished in loads.streams(count, self.prompt_tokens, self.output_tokens, lambda n: n < total):
                answers += finished
                done = engine.work.prompt_tokens + engine.work.decoded_tokens
                self.show(f"Streams: {count}", done, total * request_tokens)
            joules, seconds, source, scope = self._energy()
        written = total * self.output_tokens
        spreads = {"latency_seconds": Spread.of(times[-1] for times in answers)}
        spreads |= token_times([(times[0], times[-1], len(times)) for times in answers])
        return {
            "streams": count,
            "requests": total,
            **{name: asdict(spread) if spread else None for name, spread in spreads.items()},
            "output_tokens_per_second": written / seconds,
            "watts": joules / seconds,
            "joules_per_output_token": joules / written,
            "energy_source": source,
            "energy_scope": scope,
            "cost_per_million_output_tokens": per_million(Prices.of(self.settings).cost(joules, seconds), written),
        }

    def sustain(self, cpus: Sequence[int], seconds: float) -> list[dict[str, Any]]:
        """Run in periods that each end with a round of requests, so that all mix prefill and decode alike."""
        lengths = self.prompt_tokens, self.output_tokens
        periods = []
        with self._loads(cpus, _SUSTAIN_STREAMS, sum(lengths)) as loads:
            loads.prompt_processing(self.prompt_tokens)
            self._energy()
            started = time.monotonic()
            before = EngineWork()
            ends = [0.0]
            for engine, finished in loads.streams(_SUSTAIN_STREAMS, *lengths, lambda _: ends[-1] < seconds):
                elapsed = time.monotonic() - started
                self.show("Sustained", elapsed, seconds)
                if finished and elapsed >= min(seconds, ends[-1] + seconds / _SUSTAIN_PERIODS):
                    periods.append(self._period(cpus, elapsed, engine.work - before))
                    before = engine.work
                    ends.append(elapsed)
        return periods

    def counters(self, cpus: Sequence[int]) -> Counters:
        """Run perf over pp512 and over tg128, which a very small model repeats so that perf has enough to see."""

        def stretch(done: int, load: Callable[[int], float], tokens: int) -> int:
            self.show("Counters", done, 2)
            total = 0
            until = time.monotonic() + _FEWEST_COUNTED_SECONDS
            while not total or time.monotonic() < until:
                load(tokens)
                total += tokens
            return total

        with self._loads(cpus, 1, PP_TOKENS) as loads:
            loads.prompt_processing(PP_TOKENS)
            loads.text_generation(1)
            counted = measure(
                lambda: stretch(0, loads.prompt_processing, PP_TOKENS),
                lambda: stretch(1, loads.text_generation, TG_TOKENS),
            )
        if not self.keep_going():  # Ctrl-C reaches perf too, and would pass for a failure of perf.
            raise Interrupted
        return counted

    def _period(self, cpus: Sequence[int], elapsed: float, work: EngineWork) -> dict[str, Any]:
        joules, seconds, source, scope = self._energy()
        return {
            "seconds": elapsed,  # at the period's end
            "prefill_tokens_per_second": ratio(work.prompt_tokens, work.prefill_seconds),
            "decode_tokens_per_second": ratio(work.decoded_tokens, work.decode_seconds),
            "watts": joules / seconds,
            "energy_source": source,
            "energy_scope": scope,
            "temperature_celsius": sysfs.temperature_celsius(self.settings.hwmon_dir),
            "clock_mhz": sysfs.clock_mhz(cpus),
        }

    @contextmanager
    def _loads(self, cpus: Sequence[int], streams: int, request_tokens: int) -> Iterator[_Loads]:
        if self.machine.can_pin:
            pin(tuple(cpus))
        runner = Runner(self.model, stream_limits(streams, request_tokens, self.settings.batch_tokens), len(cpus))
        runner.keep_going = self.keep_going
        with closing(runner):
            yield _Loads(runner, self.model.vocabulary.size, self._sample_if_due)

    def _sample_if_due(self) -> None:
        if time.monotonic() - self._sampled_at >= _SAMPLE_SECONDS:
            self._readings.append(self.sampler.sample())
            self._sampled_at = time.monotonic()

    def _energy(self) -> tuple[float, float, str | None, str | None]:
        """Return the host's joules since the last call, the seconds that they cover, and their source and scope."""
        readings = [*self._readings, self.sampler.sample()]
        self._readings, self._sampled_at = [], time.monotonic()
        source = join_sources(*(reading.source for reading in readings))
        scope = join_sources(*(reading.scope for reading in readings))
        seconds = max(1e-6, readings[-1].until - readings[0].since)
        return sum(reading.joules for reading in readings), seconds, source, scope
