import os
import shutil
import signal
from unittest import mock

import pytest
from hypothesis import settings

from jobs.intake.extract import extract
from jobs.settings import Settings, load_settings
from jobs.store.schema import open_database
from tests.support import servers, tiny_embedding, tiny_models
from tests.support.site import Site
from tests.support.webhook import webhook
from worker.host.placement import place
from worker.host.topology import read_machine
from worker.models import library
from worker.models.catalogue import CATALOGUE, EMBEDDING

_SLOW = {"postgres", "postgresql", "redis_server", "fleet", "browser"}  # as a fixture or a parameter

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Each of pytest-xdist's processes keeps to a core, as llama.cpp's threads spin while they wait for each other."""
    if name := os.environ.get("PYTEST_XDIST_WORKER"):
        os.sched_setaffinity(0, [_cores()[int(name.removeprefix("gw")) % len(_cores())]])


def pytest_xdist_auto_num_workers():
    """Two to a core, since many tests mostly wait."""
    return min(8, 2 * len(_cores()))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        needs = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        if needs & _SLOW or ("smol" in needs and not item.get_closest_marker("quick")):
            item.add_marker(pytest.mark.slow)


def _cores():
    return [cpu for core_set in place(read_machine()) for cpu in core_set.cpus]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("may_skip"):
        report.outcome, report.longrepr = "failed", f"CI allows no skips. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A script's `&` has SIGINT ignored, and nohup SIGHUP. Children would inherit that, and never hear a test."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def embedding():
    """The real embedding model, for a test that needs texts of like meaning to have like vectors."""
    return library.fetch(EMBEDDING, load_settings())


@pytest.fixture(scope="session")
def tiny_model_dir(tmp_path_factory):
    """A model folder whose embedding model has random weights, as the real one takes half a second to load."""
    return tiny_embedding.install(tmp_path_factory.mktemp("models")).parent.parent


@pytest.fixture(autouse=True)
def model_folder(request, tiny_model_dir):
    """Only a test that asks for a real model has the user's model folder."""
    variables = {} if "embedding" in request.fixturenames else {"NIGHTMILL_MODEL_DIR": str(tiny_model_dir)}
    with mock.patch.dict(os.environ, variables):
        yield


@pytest.fixture(scope="session")
def smol(embedding):
    """A real model, prepared as a user's would be."""
    return library.fetch(CATALOGUE["smollm2-135m"], load_settings())


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    return {family: tiny_models.write_model(folder / f"{family}.gguf", family) for family in tiny_models.FAMILIES}


@pytest.fixture
def site(tmp_path, tiny, migrated_home):
    """Its default model has random weights: real inference in milliseconds, for tests that read no answer."""
    site = Site(tmp_path, migrated_home, model=tiny["qwen3moe"])
    yield site
    site.close()


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


def _serve(kind, *arguments):
    if not kind.program:
        pytest.skip(f"{kind.__name__} is not installed; {servers.HOW_TO_INSTALL}")
    server = kind(*arguments)
    yield server
    server.close()


@pytest.fixture
def redis_server():
    yield from _serve(servers.Redis)


@pytest.fixture(scope="session")
def postgres():
    yield from _serve(servers.Postgres, None, ["-F"])  # No fsync: a test may kill the server, but never the machine.


@pytest.fixture
def pgbouncer(postgres):
    yield from _serve(servers.PgBouncer, postgres)


@pytest.fixture
def fleet(site, redis_server, postgres):
    site.settings |= {"broker_url": redis_server.url, "database_url": postgres.new_database()}
    return site


@pytest.fixture(params=["site", "fleet"])
def anywhere(request):
    """A site on each of the two set-ups."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def migrated_home(tmp_path_factory):
    """A home with an empty SQLite database. Copying it is much faster than migrating again."""
    home = tmp_path_factory.mktemp("migrated") / "home"
    open_database(Settings(home=home)).close()
    return home


@pytest.fixture(scope="session")
def migrated_postgresql(postgres, migrated_home):
    """The URL of an empty PostgreSQL database, to be used as a template."""
    url = postgres.new_database()
    open_database(Settings(home=migrated_home, database_url=url)).close()
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    url = None
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database(request.getfixturevalue("migrated_postgresql"))
    else:
        shutil.copytree(request.getfixturevalue("migrated_home"), tmp_path / "home", dirs_exist_ok=True)
    database = open_database(Settings(home=tmp_path / "home", database_url=url))
    yield database
    database.close()


@pytest.fixture
def read(tmp_path):
    """What Nightmill makes of a file with this name and content."""

    def read(name, data, ocr=False):
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return extract(tmp_path / name, ocr)

    return read
