from types import SimpleNamespace

from jobs.settings import Settings
from worker.supervisor import pool


def test_a_node_that_was_slow_to_start_is_kept_once_it_takes_work(tmp_path, monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(pool, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    dispatcher = pool.Dispatcher(Settings(home=tmp_path), "fingerprint")
    node, job = SimpleNamespace(consume=lambda queue: None), SimpleNamespace(id=1, model="a", last_shift_at=None)

    def is_unanswered_after_a_slow_start():
        dispatcher.send(node, [job])
        clock.seconds += 30
        dispatcher.send(node, [job])
        return dispatcher.unanswered

    assert is_unanswered_after_a_slow_start()
    dispatcher.reset()
    assert not is_unanswered_after_a_slow_start()
    dispatcher.note_answered()
    assert not dispatcher.unanswered
