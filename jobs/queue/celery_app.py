"""The Celery app. It only delivers shifts and keeps children alive: SQL is the record."""

import hashlib
import re
from pathlib import Path
from typing import Any

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from jobs.errors import first_line
from jobs.files import describe_fault
from jobs.settings import Settings

SHIFT_TASK = "nightmill.shift"
BROKER_ERRORS = (KombuError, RedisError, OSError, ValueError, TypeError)


class BrokerDown(Exception):
    def __init__(self, error: Exception) -> None:
        cause = error.__cause__ or error
        reason = describe_fault(cause) if isinstance(cause, OSError) and cause.filename else first_line(error)
        advice = " To trust it, add ?ssl_ca_certs=FILE to the URL." if "CERTIFICATE_VERIFY" in reason else ""
        super().__init__(reason + advice)


def queue_name(model: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", Path(model).name.lower()).strip("-")[:40]
    return f"nightmill-{slug}-{hashlib.sha256(model.encode()).hexdigest()[:8]}"


def make_app(settings: Settings, fingerprint: str) -> Celery:
    """Build the Celery app. The database's `fingerprint` keeps its job ids from others that share the broker."""
    app = Celery("nightmill", set_as_current=False, fixups=[])
    url = _verifying(settings.broker_url) if settings.broker_url else "filesystem://localhost"
    options = _redis_options(settings, fingerprint) if settings.broker_url else _folder_options(settings.home)
    app.conf.update(
        # Unlike `broker_url`, these two do not give way to another project's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        broker_transport=None if settings.broker_url else "jobs.queue.folder_transport:Transport",
        broker_transport_options=options,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        # Dispatch sends again while work waits, so a lost message needs no retry and no late acknowledgement.
        task_publish_retry=False,
        task_acks_late=False,
        # It concerns only late acknowledgement, and left unset it warns at every reconnection.
        worker_cancel_long_running_tasks_on_connection_loss=True,
        task_default_queue="nightmill",
        worker_enable_remote_control=False,
        # With 1, the filesystem transport stalls for some 10 s after a child dies.
        worker_prefetch_multiplier=2,
        # In a fleet, busy workers would otherwise take the messages meant for idle ones.
        worker_disable_prefetch=bool(settings.broker_url),
        worker_proc_alive_timeout=120,
        worker_redirect_stdouts=False,
    )
    return app


def _verifying(url: str) -> str:
    """Return the URL with certificate checks on, unless it sets them itself. By default kombu checks nothing."""
    if not url.startswith("rediss://") or re.search(r"[?&]ssl_cert_reqs=", url):
        return url
    return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"


def _redis_options(settings: Settings, fingerprint: str) -> dict[str, Any]:
    return {
        "global_keyprefix": f"nightmill-{fingerprint}:",
        "socket_timeout": 5,
        "socket_connect_timeout": 3,
        "socket_keepalive": True,
        "max_retries": 0,
        # A shift is acknowledged as it begins, so this bounds only a message that a dead node had fetched.
        "visibility_timeout": round(settings.lease_seconds),
    }


def _folder_options(home: Path) -> dict[str, Any]:
    folder = home / "queue"
    folder.mkdir(exist_ok=True)
    return {"data_folder_in": str(folder), "data_folder_out": str(folder), "polling_interval": 0.2}


def send_shift(app: Celery, job_id: int, model: str) -> None:
    """Ask for a shift on the job. The message holds only the job's id, so a second copy is harmless."""
    try:
        with app.connection_for_write() as connection:
            app.send_task(SHIFT_TASK, args=[job_id], queue=queue_name(model), connection=connection)
    except BROKER_ERRORS as error:
        raise BrokerDown(error) from error


def check_broker(settings: Settings) -> None:
    try:
        with make_app(settings, "").connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except BROKER_ERRORS as error:
        raise BrokerDown(error) from error
