"""Holding a job in mid-shift, so that a test can act on it without a race."""


def stalled_job(site, *options, count=6):
    """A job that stays in mid-shift, some documents done and some in flight, until `release`."""
    site.inject_faults()
    site.settings |= {"lease_seconds": 4, "slots": 2}
    site.folder({"stall": ""}, "home")
    site.folder(count)
    return site.submit(site.folder({"0003.txt": "STALL here"}), "--labels", "a,b", *options)


def stalling_folder(site, count):
    """A folder whose last document holds its job until `release`."""
    site.inject_faults()
    site.folder({"stall": ""}, "home")
    site.folder(count)
    return site.folder({f"{count - 1:04}.txt": "STALL here"})


def blocking_folder(site, count, name="folder"):
    """A folder that no submit gets to the end of, for as long as its last file, `block.txt`, is there."""
    site.inject_faults()
    site.folder(count, name)
    return site.folder({"block.txt": "BLOCK"}, name)


def stalled_child(site):
    return site.busy_child("step_id IN (SELECT steps.id FROM steps JOIN documents ON documents.id = document_id "
                           "WHERE path = '0003.txt')")  # fmt: skip


def release(site):
    (site.home / "stall").unlink()


def assert_all_succeed(site, job="last"):
    site("wait", job, "--timeout", 120)
    assert {row["state"] for row in site.check_books(job).values()} == {"succeeded"}


def crashes(site):
    return site.count("attempts WHERE state = 'crashed'")


def crawl(site, seconds):
    """From now on the engine sleeps at each node of a graph, so that no machine is too fast for the test."""
    site.inject_faults()
    site.folder({"crawl": str(seconds)}, "home")
