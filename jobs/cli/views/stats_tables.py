"""Jobs' figures as a person reads them."""

from collections.abc import Sequence

from jobs.cli.views.terminal import show_pairs, show_table
from jobs.render.words import describe_documents, describe_energy, describe_origin, describe_shortcuts
from jobs.reporting.latency import Spread
from jobs.reporting.stats import Figures, ModelStats, Stats
from jobs.units import brief_seconds, counted, duration, figure, gigabytes, local_time, money, watt_hours

_HEADINGS = ("Read", "Docs/h", "Read tok/s", "Write tok/s", "Wh/doc", "Energy")


def show_headlines(stats: Stats) -> None:
    show_pairs(_headlines(stats))


def _headlines(stats: Stats) -> list[tuple[str, object]]:
    speeds = (
        f"{stats.prefill_tokens_per_second:,.1f} tokens/s reading",
        stats.output_tokens and f"{stats.decode_tokens_per_second:,.1f} tokens/s writing",
        stats.ocr_seconds and f"{duration(stats.ocr_seconds)} of OCR",
    )
    per_million = money(stats.cost_per_million_output_tokens, stats.currency)
    pairs = [
        (f"Job {stats.id}", f"{stats.state}: {describe_documents(stats.documents, stats.reused_documents)}"),
        (
            "Review",
            stats.review_documents
            and f"{counted(stats.review_documents, 'row')}: `nightmill results {stats.id} --review`",
        ),
        *(describe_shortcuts(stats.fast) if stats.fast else ()),
        ("Model", f"{stats.model}, peak memory {gigabytes(stats.peak_memory_bytes)}"),
        ("Tokens", f"{stats.prompt_tokens:,} read, {stats.cached_tokens:,} reused, {stats.output_tokens:,} written"),
        ("Speed", ", ".join(speed for speed in speeds if speed)),
        ("Throughput", f"{stats.documents_per_hour:,.0f} documents an hour, for {duration(stats.wall_seconds)}"),
        ("Energy", describe_energy(stats.energy_joules, stats.energy_source, stats.energy_scope)),
        ("Cost", money(stats.cost, stats.currency) + (per_million and f"; {per_million} a million output tokens")),
    ]
    return [pair for pair in pairs if pair[1]]


def show_stats(stats: Stats) -> None:
    def spread(times: Spread | None) -> str | None:
        return f"median {brief_seconds(times.median)}, p95 {brief_seconds(times.p95)}" if times else None

    above_idle = (
        "not known: `nightmill bench` measures idle power"
        if stats.above_idle_joules is None
        else watt_hours(stats.above_idle_joules)
    )
    overhead = (
        f"{watt_hours(stats.overhead_joules - stats.unrecorded_joules)} loading the model and between batches, "
        f"{watt_hours(stats.unrecorded_joules)} in attempts cut short"
    )
    efficiency = (
        (stats.watt_hours_per_document, "Wh a document"),
        (stats.joules_per_token, "J a token"),
        (stats.joules_per_output_token, "J an output token"),
    )
    pairs = [
        ("Above idle", above_idle),
        ("Overhead", overhead),
        ("Efficiency", ", ".join(f"{figure(value)} {unit}" for value, unit in efficiency if value)),
        (
            "Queue wait",
            stats.queue_wait_seconds is not None and f"{duration(stats.queue_wait_seconds)} until the job began",
        ),
        ("Document wait", spread(stats.document_wait_seconds)),
        ("Latency", spread(stats.latency_seconds)),
        ("TTFT", spread(stats.ttft_seconds)),
        ("ITL", spread(stats.itl_seconds)),
        ("TPOT", spread(stats.tpot_seconds)),
    ]
    show_pairs([*_headlines(stats), *(pair for pair in pairs if pair[1])])
    if stats.workers:
        print()
        _side_by_side(("Worker", "Host", "CPUs"), [((w.id, w.host, "/".join(w.cores)), w) for w in stats.workers])
    if len(stats.timeline) > 1:
        print()
        names = ("prefill_tokens_per_second", "decode_tokens_per_second", "watts", "temperature_celsius", "clock_mhz")
        show_table(
            ("From", "Host", "Read tok/s", "Write tok/s", "Watts", "°C", "MHz", "Watts are"),
            (
                (
                    local_time(one.started_at),
                    one.host,
                    *(figure(getattr(one, name)) for name in names),
                    describe_origin(one.energy_source, one.energy_scope or "") if one.energy_source else "",
                )
                for one in stats.timeline
            ),
        )


def show_jobs(of_jobs: Sequence[Stats]) -> None:
    _side_by_side(("Job", "Model"), [((stats.id, stats.model), stats) for stats in of_jobs])


def show_models(of_models: Sequence[ModelStats]) -> None:
    _side_by_side(("Model", "Jobs"), [((stats.model, len(stats.jobs)), stats) for stats in of_models])


def _side_by_side(headings: Sequence[str], rows: Sequence[tuple[Sequence[object], Figures]]) -> None:
    show_table(
        (*headings, *_HEADINGS, "Cost", "Per million"),
        (
            (
                *names,
                f"{one.read_documents:,}",
                f"{one.documents_per_hour:,.0f}",
                figure(one.prefill_tokens_per_second or None),
                figure(one.decode_tokens_per_second or None),
                figure(one.watt_hours_per_document),
                describe_energy(one.energy_joules, one.energy_source, one.energy_scope),
                money(one.cost, one.currency),
                money(one.cost_per_million_output_tokens, one.currency),
            )
            for names, one in rows
        ),
    )
