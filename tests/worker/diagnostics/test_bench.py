"""Stopping `bench` while llama.cpp is at work."""

import signal

import pytest

from jobs.process_hooks import Stopped, raising_stopped
from worker.diagnostics import bench
from worker.engine.runner import Runner


@pytest.mark.parametrize(("number", "error"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, Stopped)])
def test_a_signal_that_comes_in_the_midst_of_a_batch_is_not_lost(site, monkeypatch, number, error):
    run = Runner.run

    def signalled_run(runner, batch):
        keep_going = runner.keep_going
        runner.keep_going = lambda: signal.raise_signal(number) or keep_going()
        return run(runner, batch)

    monkeypatch.setattr(Runner, "run", signalled_run)
    monkeypatch.setattr(bench, "pin", lambda cpus: None)  # It would pin the process that runs the other tests.
    monkeypatch.setattr("worker.diagnostics.bench_suite.pin", lambda cpus: None)
    wanted = bench.BenchOptions([], 1, streams=[1], prompt_tokens=8, output_tokens=1, sustain_seconds=0)
    with raising_stopped(), pytest.raises(error):
        bench.run(site.parsed_settings(), site.database, site.settings["model"], wanted, lambda *_: None, print)
