"""Jobs' figures as a person reads them."""

from collections.abc import Sequence

from jobs.cli import outlook
from jobs.cli.terminal import Pairs, show, show_pairs, show_table
from jobs.stats.chat import ChatStats
from jobs.stats.figures import Figures, ModelStats, Prices, Spread, Stats
from jobs.stats.label_warnings import LabelWarning
from jobs.stats.phrases import (
    describe_cost,
    describe_documents,
    describe_energy,
    describe_opinions,
    describe_origin,
    describe_shortcuts,
    describe_time,
)
from jobs.units import brief_seconds, counted, duration, figure, gigabytes, local_time, money, watt_hours

_HEADINGS = ("Read", "Time", "Cost", "Energy", "Docs/h", "Wh/doc", "Read tok/s", "Write tok/s", "Per million")


def show_headlines(stats: Stats) -> None:
    show_pairs(_headlines(stats), _of_model(stats))
    show_label_warnings(stats.label_warnings)


def show_label_warnings(warnings: Sequence[LabelWarning]) -> None:
    for warning in warnings:
        show("", warning.problem, warning.advice)


def _headlines(stats: Stats, prices: Prices | None = None) -> Pairs:
    review = f"{counted(stats.review_documents, 'row')}: `nightmill results {stats.id} --review`"
    return [
        (f"Job {stats.id}", f"{stats.state}: {describe_documents(stats.documents, stats.reused_documents)}"),
        ("Time", describe_time(stats)),
        ("Cost", describe_cost([stats])),
        *outlook.of_job(stats, prices),
        ("Second opinions", stats.second_opinions and describe_opinions(stats.second_opinions)),
        ("Review", stats.review_documents and review),
        *(describe_shortcuts(stats.fast) if stats.fast else ()),
    ]


def _of_model(stats: Stats) -> Pairs:
    if len(stats.models) == 1:
        return _of_one_model(stats.models[0], "Model")
    return [
        pair
        for model, heading in zip(stats.models, ("Model", "Second model"), strict=False)
        for pair in (*_of_one_model(model, heading), ("Its part", _describe_part(model)))
    ]


def _describe_part(stats: ModelStats) -> str:
    return f"{counted(stats.read_documents, 'document')} in {duration(stats.wall_seconds)}; {describe_cost([stats])}"


def _of_one_model(stats: ModelStats, heading: str) -> Pairs:
    if not stats.wall_seconds:  # every answer was reused, or no worker has begun
        return [(heading, stats.model)]
    speeds = (
        f"{stats.prefill_tokens_per_second:,.1f} tokens/s reading",
        stats.output_tokens and f"{stats.decode_tokens_per_second:,.1f} tokens/s writing",
        stats.ocr_seconds and f"{brief_seconds(stats.ocr_seconds)} of OCR",
        stats.embedding_seconds and f"{brief_seconds(stats.embedding_seconds)} of embedding",
    )
    per_million = money(stats.cost_per_million_output_tokens, stats.currency)
    return [
        (heading, f"{stats.model}, peak memory {gigabytes(stats.peak_memory_bytes)}"),
        ("Tokens", f"{stats.prompt_tokens:,} read, {stats.cached_tokens:,} reused, {stats.output_tokens:,} written"),
        ("Speed", ", ".join(speed for speed in speeds if speed)),
        ("Token cost", per_million and f"{per_million} a million output tokens"),
    ]


def show_stats(stats: Stats, prices: Prices | None = None) -> None:
    def spread(times: Spread | None) -> str | None:
        return f"median {brief_seconds(times.median)}, p95 {brief_seconds(times.p95)}" if times else None

    above_idle = (
        "not known: `nightmill bench` measures idle power"
        if stats.above_idle_joules is None
        else watt_hours(stats.above_idle_joules)
    )
    overhead = (
        f"{watt_hours(stats.overhead_joules - stats.unrecorded_joules)} loading the model and between batches, "
        f"{watt_hours(stats.unrecorded_joules)} in work that was cut short"
    )
    efficiency = (
        (stats.watt_hours_per_document, "Wh a document"),
        (stats.joules_per_token, "J a token"),
        (stats.joules_per_output_token, "J an output token"),
    )
    pairs: Pairs = [
        ("Above idle", above_idle),
        ("Overhead", overhead),
        ("Efficiency", ", ".join(f"{figure(value)} {unit}" for value, unit in efficiency if value)),
        (
            "Queue wait",
            stats.queue_wait_seconds is not None and f"{duration(stats.queue_wait_seconds)} until the job began",
        ),
        ("Document wait", spread(stats.document_wait_seconds)),
        ("Latency", spread(stats.latency_seconds)),
        ("First token (TTFT)", spread(stats.ttft_seconds)),
        ("Token gap (ITL)", spread(stats.itl_seconds)),
        ("Per token (TPOT)", spread(stats.tpot_seconds)),
    ]
    show_pairs(_headlines(stats, prices), [*_of_model(stats), *pairs])
    show_label_warnings(stats.label_warnings)
    if stats.workers:
        print()
        _side_by_side(
            ("Worker", "Host", "CPUs"),
            [((worker.id, worker.host, "/".join(worker.cores)), worker) for worker in stats.workers],
        )
    if len(stats.timeline) > 1:
        print()
        names = ("prefill_tokens_per_second", "decode_tokens_per_second", "watts", "temperature_celsius", "clock_mhz")
        show_table(
            ("From", "Host", "Read tok/s", "Write tok/s", "Watts", "°C", "MHz", "Watts are"),
            (
                (
                    local_time(period.started_at),
                    period.host,
                    *(figure(getattr(period, name)) for name in names),
                    describe_origin(period.energy_source, period.energy_scope or "") if period.energy_source else "",
                )
                for period in stats.timeline
            ),
        )


def show_jobs(of_jobs: Sequence[Stats], prices: Prices | None = None) -> None:
    done = counted(sum(stats.documents["succeeded"] for stats in of_jobs), "document")
    reused = sum(stats.reused_documents for stats in of_jobs)
    show_pairs(
        [
            ("Done", f"{done}{f' ({reused:,} reused)' if reused else ''} in {counted(len(of_jobs), 'job')}"),
            ("Time", f"{duration(sum(stats.wall_seconds for stats in of_jobs))} at work"),
            ("Cost", describe_cost(of_jobs)),
            *outlook.of_queue(prices),
        ]
    )
    print()
    _side_by_side(("Job", "Model"), [((stats.id, stats.model), stats) for stats in of_jobs])


def show_models(of_models: Sequence[ModelStats]) -> None:
    _side_by_side(("Model", "Jobs"), [((stats.model, len(stats.jobs)), stats) for stats in of_models])


def show_chat(of_models: Sequence[ChatStats]) -> None:
    show_table(
        ("Model", "Answers", "Tokens read", "Cached", "Written", "Time", "Energy"),
        (
            (
                chat.model,
                *(f"{count:,}" for count in (chat.answers, chat.prompt_tokens, chat.cached_tokens, chat.output_tokens)),
                duration(chat.engine_seconds),
                describe_energy(chat.energy_joules, chat.energy_source, chat.energy_scope),
            )
            for chat in of_models
        ),
    )


def _side_by_side(headings: Sequence[str], rows: Sequence[tuple[Sequence[object], Figures]]) -> None:
    show_table(
        (*headings, *_HEADINGS),
        (
            (
                *names,
                f"{figures.read_documents:,}",
                duration(figures.wall_seconds),
                money(figures.cost, figures.currency),
                describe_energy(figures.energy_joules, figures.energy_source, figures.energy_scope),
                f"{figures.documents_per_hour:,.0f}",
                figure(figures.watt_hours_per_document),
                figure(figures.prefill_tokens_per_second or None),
                figure(figures.decode_tokens_per_second or None),
                money(figures.cost_per_million_output_tokens, figures.currency),
            )
            for names, figures in rows
        ),
    )
