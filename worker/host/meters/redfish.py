"""Reading a server's power from its BMC's Redfish service."""

import ssl
from collections.abc import Callable
from typing import Any

from jobs.errors import first_line
from worker.host.meters.meter import TIMEOUT_SECONDS, Absent, MeterError

_CHASSIS = "/redfish/v1/Chassis"
# These are values of ChassisType.
_NODES = ("Blade", "Sled", "Cartridge")
_CASES = ("RackMount", "StandAlone")
_PARTS = ("Card", "Component", "Expansion", "Sidecar", "StorageEnclosure")
_SHARED = ("Rack", "RackGroup", "Row", "Pod", "PowerStrip")


def connect(url: str | None, ca: str | None) -> Callable[[], float]:
    """Return a reader of watts from a BMC's or a chassis's URL. `ca` is a certificate file to trust, or `none`."""
    if url is None:
        raise Absent("For a BMC, set NIGHTMILL_REDFISH_URL to https://USER:PASSWORD@HOST.")
    import httpx2

    try:
        address = httpx2.URL(url)
        verify = ca != "none" and ssl.create_default_context(cafile=ca)
    except httpx2.InvalidURL:  # Its message may quote the password.
        raise MeterError("NIGHTMILL_REDFISH_URL must look like https://USER:PASSWORD@HOST") from None
    except OSError as error:
        raise MeterError(f"NIGHTMILL_REDFISH_CA cannot be used: {first_line(error)}") from None

    def get(path: str) -> Any:
        """Fetch a resource as JSON. Only a link's path is followed, so the password goes to no other host."""
        try:
            with httpx2.Client(verify=verify, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
                reply = client.get(address.copy_with(path=httpx2.URL(path).path))
                if reply.is_redirect:  # Some BMCs want a slash at the end.
                    reply = client.get(address.copy_with(path=httpx2.URL(reply.headers["location"]).path))
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            hint = ". Set NIGHTMILL_REDFISH_CA to its certificate" if "CERTIFICATE" in str(error) else ""
            raise MeterError(f"the BMC cannot be reached: {first_line(error)}{hint}") from None
        if reply.status_code == 401 or (path == _CHASSIS and not reply.is_success):
            raise MeterError(f"the BMC answered {reply.status_code} {reply.reason_phrase}")
        return reply.json() if reply.is_success else {}  # Another resource may have the reading.

    path = _checked(lambda: _find_reading(get, address.path))
    return lambda: _checked(lambda: float(_watts_in(get(path))))


def _checked(read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (ValueError, OverflowError, TypeError, LookupError, AttributeError, RecursionError):
        raise MeterError("the BMC's answer has no power reading") from None


def _find_reading(get: Callable[[str], Any], given: str) -> str:
    """Return the path of the server's own power reading. Readings are not added up, as chassis may be nested."""
    if given.rstrip("/").startswith(f"{_CHASSIS}/"):
        return _reading_of(get, [get(given)])
    every = [get(member["@odata.id"]) for member in get(_CHASSIS)["Members"]]
    servers = [chassis for chassis in every if chassis.get("ChassisType") not in _PARTS + _SHARED]
    best = min(map(_unlike_a_server, servers), default=None)
    try:
        return _reading_of(get, [chassis for chassis in servers if _unlike_a_server(chassis) == best])
    except LookupError:
        if len(every) == len(servers) <= 1:
            raise
        advice = "Add the path of one to NIGHTMILL_REDFISH_URL"
        raise MeterError(f"the chassis that is the whole server has no power reading. {advice}") from None


def _unlike_a_server(chassis: Any) -> tuple[bool, ...]:
    """Return a sort key that is least for the server, and greater for an enclosure of several or a board inside."""
    links = chassis.get("Links") or {}
    kind = chassis.get("ChassisType")
    systems = len(links.get("ComputerSystems") or ())
    return systems > 1, kind not in _NODES, kind not in _CASES, "ContainedBy" in links, not systems


def _reading_of(get: Callable[[str], Any], candidates: list[Any]) -> str:
    for chassis in candidates:
        for name in ("EnvironmentMetrics", "Power"):
            if name in chassis and _watts_in(get(path := str(chassis[name]["@odata.id"]))):
                return path
    raise LookupError


def _watts_in(resource: Any) -> Any:
    controls = (control.get("PowerConsumedWatts") for control in resource.get("PowerControl") or ())
    return (resource.get("PowerWatts") or {}).get("Reading") or next(filter(None, controls), None)
