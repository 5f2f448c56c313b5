"""What `perf` sees of this process while it works. The results' field names are keys of `bench --json`."""

import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

Load = Callable[[], int]  # It does some work, and returns the number of tokens.

# The quantized products are integer instructions, which floating-point events do not count.
_INTEGER_EVENTS = {
    # AMD. Its "floating-point" pipes run the integer vector instructions too. The last two came with Zen 4.
    "ex_ret_mmx_fp_instr.sse_instr": "Vector instructions, integer and float",
    "fpu_pipe_assignment.total": "Operations in the vector pipes",
    "sse_avx_ops_retired.sse_avx_mac": "Integer vector multiply-adds",
    "sse_avx_ops_retired.sse_avx_all": "Integer vector operations",
    # Intel, since Sapphire Rapids and Alder Lake.
    "int_vec_retired.256bit": "256-bit integer instructions",
    "int_vec_retired.vnni_256": "256-bit VNNI instructions",
    "exe.amx_busy": "Cycles with the AMX matrix unit busy",
    # Arm counts operations as they start, with those that a wrong guess at a branch throws away.
    "ase_spec": "Neon operations, integer and float",
    "sve_inst_spec": "SVE operations, integer and float",
    "ase_sve_int8_spec": "8-bit integer Neon and SVE operations",
}
_EVENTS = _INTEGER_EVENTS | {
    "fp_ret_sse_avx_ops.all": "Float operations, not the integer products",
    "fp_ops_retired_by_width.pack_512_uops_retired": "512-bit operations in the float unit",
    "fp_arith_inst_retired.256b_packed_single": "256-bit float instructions, not the integer products",
    "fp_arith_inst_retired.512b_packed_single": "512-bit float instructions, not the integer products",
    "core_power.lvl1_turbo_license": "Cycles at the clock limit for AVX2",
    "core_power.lvl2_turbo_license": "Cycles at the clock limit for AVX-512",
}
_ANSWER_SECONDS = 30
_SAMPLES_PER_SECOND = 499  # A round number could keep step with a timer.
_SMALLEST_SHARE = 0.005
_NO_COUNT = (None, None)


@dataclass(frozen=True)
class Event:
    name: str
    meaning: str
    count: int | None  # None if perf could not count it
    counted_share: float | None  # of the time. Under 1, the events took turns and perf scaled the count up.


@dataclass(frozen=True)
class Counted:
    tokens: int
    cycles: int | None
    instructions: int | None
    instructions_per_cycle: float | None
    events: list[Event]
    library_shares: dict[str, float] | None  # of the CPU time outside the operating system


@dataclass(frozen=True)
class Counters:
    problem: str | None
    notes: list[str]
    reading: Counted | None = None
    writing: Counted | None = None


class _PerfFailed(Exception):
    """perf failed. The message is its output."""


def measure(reading: Load, writing: Load) -> Counters:
    """Count both loads with perf. A failure of perf is part of the result, and is not raised."""
    notes: list[str] = []
    try:
        if not shutil.which("perf"):
            raise _PerfFailed("perf not found")
        offered = set(re.findall(r"[\w.]+", _run_perf("list", "--raw-dump", "pmu").lower()))
        names = [name for name in _EVENTS if name in offered]
        read, written = (_count(load, names, notes.append) for load in (reading, writing))
    except (_PerfFailed, OSError) as error:
        problem, reason = _diagnose(str(error))
        return Counters(problem, [f"Nothing was counted: {reason}"])
    verdict, caveats = _judge(read, written)
    return Counters(verdict, list(dict.fromkeys(caveats + notes)), read, written)


def _diagnose(output: str) -> tuple[str, str]:
    paranoid = re.search(r"perf_event_paranoid setting is (-?\d+)", output)
    if "perf not found" in output:  # Ubuntu's wrapper says so too, when it has no perf for the running kernel.
        return "perf_missing", (
            "perf is not installed. It is in the package linux-perf on Debian, linux-tools-$(uname -r) on Ubuntu "
            "and perf on Fedora."
        )
    if paranoid and int(paranoid[1]) > 2:
        return "refused", (
            f"perf is not allowed, because kernel.perf_event_paranoid is {paranoid[1]}. "
            "Run `sudo sysctl kernel.perf_event_paranoid=2` on the host. A container also needs `--cap-add PERFMON`."
        )
    if paranoid or re.search("No permission|not permitted|Permission denied|Access to performance", output):
        return "refused", (
            "perf is not allowed here, probably by a container or a security policy. "
            "Start the container with `--cap-add PERFMON`, or run bench on the host."
        )
    return "perf_failed", f"perf failed ({_gist(output)}). It must be 5.10 or later, and `perf stat true` must work."


def _judge(*stretches: Counted) -> tuple[str | None, list[str]]:
    if not any(stretch.cycles or stretch.instructions for stretch in stretches):
        return "no_counters", [
            "Cycles and vector instructions were not counted: this machine gives perf no hardware counters, as is "
            "usual in a virtual machine. Turn on its virtual PMU, or run bench on bare metal."
        ]
    events = [event for stretch in stretches for event in stretch.events]
    seen = {event.name for event in events if event.count}
    problem, notes = None, []
    if not seen & _INTEGER_EVENTS.keys():
        problem = "no_vector_events"
        notes.append(
            "These counts cannot show that the integer products ran on vector or matrix units: perf counted no such "
            "event on this CPU. A newer perf may know one, and a virtual machine may hide it."
        )
    if "fp_arith_inst_retired.512b_packed_single" in seen:
        notes.append("Intel's integer events leave out 512-bit instructions. Only the float ones show AVX-512 at work.")
    if any(event.counted_share and event.counted_share < 0.99 for event in events):
        notes.append("Some events were counted for part of the time, and perf scaled them up to the whole.")
    return problem, notes


def _count(load: Load, names: Sequence[str], note: Callable[[str], None]) -> Counted:
    # A process may watch its own user mode (:u) up to a perf_event_paranoid of 2, the kernel's default.
    # task-clock needs no hardware, so perf has an event to run with when all the others are unsupported.
    events = ",".join(f"{name}:u" for name in ("task-clock", "cycles", "instructions", *names))
    record = ["record", "-e", "cpu-clock:u", "-F", str(_SAMPLES_PER_SECOND), "--no-buildid", "--no-buildid-cache"]
    with tempfile.TemporaryDirectory(prefix="nightmill-perf-") as folder:
        counts, samples = Path(folder, "counts"), Path(folder, "samples")
        shares = unsampled = None
        with ExitStack() as stack:
            count = stack.enter_context(_attached(["stat", "-x", ";", "-e", events], counts))
            try:
                stack.enter_context(_attached(record, samples))("enable")
            except _PerfFailed as error:
                unsampled = error  # The counts are worth having without the samples.
            count("enable")
            tokens = load()
            count("disable")
        try:
            shares = None if unsampled else _shares(samples)
        except _PerfFailed as error:
            unsampled = error
        if unsampled:
            note(f"The time in each library is unknown: perf could not sample ({_gist(str(unsampled))}).")
        totals = _parse_counts(counts.read_text(errors="replace") if counts.exists() else "")
        if "cycles" not in totals:
            raise _PerfFailed(_read_log(counts))
    # Work takes cycles: a zero comes from a hypervisor that only pretends to have counters.
    cycles, instructions = (totals.get(name, _NO_COUNT)[0] or None for name in ("cycles", "instructions"))
    rows = [Event(name, _EVENTS[name], *totals.get(name, _NO_COUNT)) for name in names if cycles or instructions]
    per_cycle = instructions / cycles if cycles and instructions else None
    return Counted(tokens, cycles, instructions, per_cycle, rows, shares)


def _parse_counts(text: str) -> dict[str, tuple[int | None, float | None]]:
    """Return each event's count, and the share of the time for which it was counted."""
    totals: dict[str, tuple[int | None, float | None]] = {}
    # A hybrid CPU has a line for each kind of core, such as cpu_atom/cycles/u. Each is scaled up to the whole time,
    # so they do not add up: the one that ran longest stands for all.
    for value, name, percent in re.findall(r"^([^;\n]+);\w*;(?:\w+/)?([\w.]+)\S*?;\d+;([\d.]+)", text.lower(), re.M):
        share = float(percent) / 100
        _, longest = totals.setdefault(name, (None, None))
        if value.isdigit() and share > (longest or 0):
            totals[name] = (int(value), share)
    return totals


def _shares(recording: Path) -> dict[str, float]:
    report = _run_perf("report", "-i", str(recording), "--stdio", "-q", "--sort", "dso", "--fields", "sample,dso")
    samples = [(name, int(count)) for count, name in re.findall(r"^ *(\d+) +(\S.*?) *$", report, re.M)]
    total = sum(count for _, count in samples)
    if not total:
        raise _PerfFailed("it took no samples")
    samples.sort(key=lambda sample: -sample[1])
    return {name: count / total for name, count in samples if count / total >= _SMALLEST_SHARE}


@contextmanager
def _attached(arguments: Sequence[str], output: Path) -> Iterator[Callable[[str], None]]:
    """Attach perf, disabled, to this process and its future threads. Yield a switch that waits for perf's answer."""
    (commands, to_perf), (from_perf, answers) = os.pipe(), os.pipe()

    def switch(command: str) -> None:
        with suppress(BrokenPipeError):
            os.write(to_perf, f"{command}\n".encode())
        if not select.select([from_perf], [], [], _ANSWER_SECONDS)[0]:
            raise _PerfFailed(f"no answer in {_ANSWER_SECONDS} s")
        if not os.read(from_perf, 64):
            _end(process)  # Its log is complete only when it has ended.
            raise _PerfFailed(_read_log(output))

    with ExitStack() as stack:
        for end in (to_perf, from_perf):
            stack.callback(os.close, end)
        try:
            with output.with_suffix(".log").open("w") as log:
                control = ["-p", str(os.getpid()), "-D", "-1", "--control", f"fd:{commands},{answers}"]
                process = subprocess.Popen(
                    ["perf", *arguments, "-o", str(output), *control],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(commands, answers),
                    env=_environment(),
                )
        except OSError as error:
            raise _PerfFailed(str(error)) from error
        finally:
            os.close(commands)
            os.close(answers)  # Otherwise the pipe would stay open after perf's death.
        stack.callback(_end, process)
        switch("disable")  # perf answers once it is attached.
        yield switch


def _end(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)  # This makes perf write its results.
    try:
        process.wait(_ANSWER_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _run_perf(*arguments: str) -> str:
    try:
        done = subprocess.run(
            ["perf", *arguments], capture_output=True, errors="replace", env=_environment(), timeout=_ANSWER_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _PerfFailed(str(error)) from error
    if done.returncode:
        raise _PerfFailed(done.stderr)
    return done.stdout


def _environment() -> dict[str, str]:
    """Return an environment in which perf ignores the user's language and settings, and fetches no symbols."""
    return os.environ | {"LC_ALL": "C", "PERF_CONFIG": os.devnull, "DEBUGINFOD_URLS": ""}


def _read_log(output: Path) -> str:
    return output.with_suffix(".log").read_text(errors="replace")


def _gist(output: str) -> str:
    lines = (line.strip().removeprefix("Error:").strip(" .") for line in output.splitlines())
    return next((line for line in lines if line and not line.startswith("Events ")), "it gave no reason")
