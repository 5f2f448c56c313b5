"""A stored benchmark as a person reads it."""

from collections.abc import Iterator, Sequence
from typing import Any

from jobs.cli.terminal import say, show, show_table
from jobs.stats.charts import Chart
from jobs.stats.phrases import describe_origin
from jobs.store.energy import join_sources
from jobs.units import brief_seconds, duration, figure, local_time, money

Result = dict[str, Any]
_TESTS = ("pp512", "tg128")


def show_result(result: Result) -> None:
    show(f"Bench {result['id']}: {result['model']} on {result['host']}")
    if result["threads"]:
        print()
        show_table(
            ("Threads", *(f"{test} tokens/s" for test in _TESTS)),
            (
                (
                    row["threads"],
                    *("{mean:,.1f} ± {deviation:,.1f}".format(**row[f"{test}_tokens_per_second"]) for test in _TESTS),
                )
                for row in result["threads"]
            ),
        )
    if result["streams"]:
        _show_streams(result)
    if result["sustained"]:
        _show_sustained(result)
    if powered := [*result["streams"], *result["sustained"]]:
        origin = describe_origin(
            *(join_sources(*(row[f"energy_{key}"] for row in powered)) or "" for key in ("source", "scope"))
        )
        idle = f"; {result['idle_watts']:,.1f} W when idle" if result["idle_watts"] else ""
        print(f"\nPower is {origin}{idle}.")
    if result["counters"]:
        show_counters(result["counters"])


def show_counters(counters: Result) -> None:
    stretches = [counters[name] for name in ("reading", "writing") if counters[name]]
    if any(stretch["cycles"] or stretch["instructions"] for stretch in stretches):
        _show_counts(stretches)
    shares = [stretch["library_shares"] or {} for stretch in stretches]
    libraries = dict.fromkeys(name for share in shares for name in share)
    if libraries:
        print()
        show_table(
            ("CPU time in", "Reading", "Writing"),
            ((name, *(f"{share[name]:.1%}" if name in share else "" for share in shares)) for name in libraries),
        )
    if counters["notes"]:
        show("", *counters["notes"])


def _show_counts(stretches: Sequence[Result]) -> None:
    def cells(counts: Sequence[int | None], rated: bool = False) -> Iterator[str]:
        for count, stretch in zip(counts, stretches, strict=True):
            yield "not counted" if count is None else f"{count:,}" if count else "none seen"
            yield figure(count / stretch["cycles"]) if rated and count and stretch["cycles"] else ""

    rows = [
        ("Tokens", *cells([stretch["tokens"] for stretch in stretches]), ""),
        ("Cycles", *cells([stretch["cycles"] for stretch in stretches]), "cycles"),
        ("Instructions", *cells([stretch["instructions"] for stretch in stretches], rated=True), "instructions"),
    ]
    events = [{event["name"]: event for event in stretch["events"]} for stretch in stretches]
    for name, event in (events[0] | events[1]).items():
        rows.append((event["meaning"], *cells([seen.get(name, {}).get("count") for seen in events], rated=True), name))
    print()
    show_table(("Counter", "Reading", "A cycle", "Writing", "A cycle", "Event"), rows)


def _show_streams(result: Result) -> None:
    print(
        f"\nRequests of {result['prompt_tokens']:,} tokens in and {result['output_tokens']:,} out; times are medians."
    )
    show_table(
        ("Streams", "Latency", "TTFT", "ITL", "Out tokens/s", "Watts", "J/token", "Per million"),
        (
            (
                row["streams"],
                *(brief_seconds(row[f"{name}_seconds"]["median"]) for name in ("latency", "ttft", "itl")),
                figure(row["output_tokens_per_second"]),
                figure(row["watts"]),
                figure(row["joules_per_output_token"]),
                money(row["cost_per_million_output_tokens"], result["currency"]),
            )
            for row in result["streams"]
        ),
    )


def _show_sustained(result: Result) -> None:
    names = ("prefill_tokens_per_second", "decode_tokens_per_second", "watts", "temperature_celsius", "clock_mhz")
    rows = [[duration(period["seconds"]), *(figure(period[name]) for name in names)] for period in result["sustained"]]
    changes = ["" if change is None else f"{change:+.1%}" for change in map(result["drift"].get, names)]
    print()
    show_table(("After", "Read tokens/s", "Write tokens/s", "Watts", "°C", "MHz"), [*rows, ["Drift", *changes]])


def show_history(results: Sequence[Result]) -> None:
    def best(result: Result, test: str) -> str:
        rates = [(row[f"{test}_tokens_per_second"]["mean"], row["threads"]) for row in result["threads"]]
        return "{:,.1f} on {}".format(*max(rates)) if rates else ""

    if not results:
        say("No benchmark is stored yet.")
        return
    show_table(
        ("Bench", "When", "Host", "Model", *(f"Best {test}" for test in _TESTS)),
        (
            (
                result["id"],
                local_time(result["finished_at"]),
                result["host"],
                result["model"],
                *(best(result, test) for test in _TESTS),
            )
            for result in results
        ),
    )


def charts(result: Result) -> list[Chart]:
    def over_time(title: str, name: str) -> Chart:
        return Chart(title, "minutes", [(row["seconds"] / 60, row[name]) for row in result["sustained"] if row[name]])

    threads, streams = result["threads"], result["streams"]
    origin = join_sources(*(row["energy_source"] for row in result["sustained"]))
    return [
        *(
            Chart(
                f"{test}, tokens/s",
                "threads",
                [(row["threads"], row[f"{test}_tokens_per_second"]["mean"]) for row in threads],
            )
            for test in _TESTS
        ),
        Chart("Output tokens/s", "streams", [(row["streams"], row["output_tokens_per_second"]) for row in streams]),
        Chart("Median latency, s", "streams", [(row["streams"], row["latency_seconds"]["median"]) for row in streams]),
        over_time("Sustained decode, tokens/s", "decode_tokens_per_second"),
        over_time(f"Watts ({origin})", "watts"),
    ]
