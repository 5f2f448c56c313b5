"""Stand-ins for power meters, in the real ones' formats."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ZONES = {
    "intel-rapl:0": "package-0",
    "intel-rapl:0:0": "core",
    "intel-rapl:0:1": "dram",
    "intel-rapl:1": "psys",
    "intel-rapl-mmio:0": "package-0",
}
# As on a real CPU. With a small range, a reset would pass for a wrap whenever a test was slow to read it.
COUNTER_RANGE = 262_143_328_850
IPMI_READING = """
    Instantaneous power reading:                   215 Watts
    Minimum during sampling period:                 88 Watts
    Maximum during sampling period:                402 Watts
    Average power reading over sample period:      130 Watts
    IPMI timestamp:                           Fri Dec 25 03:00:00 2026
    Sampling period:                          00259200 Seconds.
    Power reading state is:                   activated
"""
BMC_PASSWORD = "p@ss/word"


def write_files(folder, files):
    """Each at one stroke, as the kernel's are read."""
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).with_name("new").write_text(f"{value}\n")
        (folder / name).with_name("new").rename(folder / name)


def set_counters(folder, microjoules):
    for zone, name in ZONES.items():
        write_files(folder / zone, {"name": name, "max_energy_range_uj": COUNTER_RANGE, "energy_uj": microjoules})


def set_hwmon(folder, microwatts):
    files = {"hwmon0/name": "amdgpu", "hwmon0/power1_average": 9_000_000, "hwmon0/temp1_input": 95_000}
    files |= {"hwmon1/name": "power_meter", "hwmon1/device/power1_average": microwatts}
    write_files(folder, files | {"hwmon2/name": "coretemp", "hwmon2/temp1_input": 61_000, "hwmon2/temp2_input": 67_500})


def write_ipmitool(folder, says, exit_code=0):
    script = f'#!/bin/sh\n[ "$*" = "dcmi power reading" ] || exit 2\necho "{says}"\nexit {exit_code}'
    write_files(folder, {"ipmitool": script})
    (folder / "ipmitool").chmod(0o755)


class Bmc(ThreadingHTTPServer):
    """Redfish on loopback. Its first chassis, a backplane, has no reading."""

    def __init__(self, resource, body):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://admin:{BMC_PASSWORD}@127.0.0.1:{self.server_port}"
        root = "/redfish/v1/Chassis"
        self.reading = f"{root}/System.1/{resource}"
        self.pages = {
            root: {"Members": [{"@odata.id": f"{root}/Backplane"}, {"@odata.id": f"{root}/System.1"}]},
            f"{root}/Backplane": {"Power": {"@odata.id": f"{root}/Backplane/Power"}},
            f"{root}/Backplane/Power": {"PowerControl": [{"PowerConsumedWatts": None}]},
            f"{root}/System.1": {resource: {"@odata.id": self.reading}},
            self.reading: body,
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = (
            self.headers["Authorization"] == f"Basic {base64.b64encode(f'admin:{BMC_PASSWORD}'.encode()).decode()}"
        )
        page = self.server.pages.get(self.path)
        body = page if isinstance(page, bytes) else json.dumps(page).encode()
        self.send_response(401 if not allowed else 404 if page is None else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
