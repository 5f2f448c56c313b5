"""Each meter against a stand-in, and what happens when one fails."""

import shutil
from contextlib import closing
from itertools import product

import pytest

from jobs.settings import parse_settings
from tests.support.meters import COUNTER_RANGE, IPMI_READING, Bmc, set_counters, set_hwmon, write_files, write_ipmitool
from tests.support.stalling import assert_all_succeed, release, stalled_child, stalled_job
from tests.support.waiting import until
from worker.host import meters, power, sysfs
from worker.host.meters import redfish
from worker.host.meters.meter import MeterError, command_watts, ipmi_watts
from worker.host.power import Sampler
from worker.host.topology import read_machine


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """For a machine that has only the meters put into `tmp_path`."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    folders = {"powercap_dir": tmp_path / "powercap", "hwmon_dir": tmp_path / "hwmon", "meter_seconds": 0.1}
    return lambda **more: parse_settings({name: str(value) for name, value in (folders | more).items()})


def sampler_for(settings):
    return closing(Sampler(settings, read_machine()))


def reading_from(sampler, source, watts=None):
    """Wait for such a reading. Two clocks time each, so one that the scheduler interrupts may be far off."""

    def sample():
        reading = sampler.sample()
        return reading.source == source and (not watts or reading.watts == pytest.approx(watts, rel=0.02)) and reading

    return until(sample, f"a reading of {watts or 'any'} W from {source}")


def test_rapl_adds_packages_and_dram_once_and_survives_a_wrap(tmp_path, settings):
    set_counters(tmp_path / "powercap", COUNTER_RANGE - 1000)
    with sampler_for(settings()) as sampler:
        set_counters(tmp_path / "powercap", 500)
        reading = sampler.sample()
    assert (reading.source, reading.scope, reading.joules) == ("rapl", "cpu", pytest.approx(2 * 1500e-6))


@pytest.mark.parametrize(
    "fault",
    [
        lambda folder: None,
        lambda folder: set_counters(folder, 1),
        lambda folder: shutil.rmtree(folder / "intel-rapl:0:1"),
    ],
)
def test_a_counter_that_stands_still_is_reset_or_vanishes_gives_an_estimate(tmp_path, settings, fault):
    set_counters(tmp_path / "powercap", 500)
    with sampler_for(settings(idle_watts=40, busy_watts=40)) as sampler:
        fault(tmp_path / "powercap")
        reading = sampler.sample()
    assert (reading.source, reading.scope, reading.watts) == ("estimate", "machine", pytest.approx(40))


def test_the_whole_machine_is_preferred_and_a_setting_overrides_that(tmp_path, settings):
    def chosen(**more):
        meter, _ = meters.choose(settings(**more))
        return meter and (meter.close() or meter.name)

    assert chosen() is None
    set_counters(tmp_path / "powercap", 5)
    assert chosen() == "rapl"
    write_ipmitool(tmp_path / "bin", IPMI_READING)
    assert chosen() == "ipmi"
    set_hwmon(tmp_path / "hwmon", 150_000_000)
    assert [chosen(), chosen(meter_command="echo 80"), chosen(meter="RAPL"), chosen(meter="estimate")] == [
        "acpi",
        "command",
        "rapl",
        None,
    ]


def test_nonsense_from_the_acpi_meter_is_estimated_until_it_passes(tmp_path, settings, caplog):
    set_hwmon(tmp_path / "hwmon", 150_000_000)
    with sampler_for(settings()) as sampler:
        reading_from(sampler, "acpi", 150)
        set_hwmon(tmp_path / "hwmon", 4_294_967_295_000)
        reading_from(sampler, "estimate")
        set_hwmon(tmp_path / "hwmon", 900_000_000)
        reading_from(sampler, "acpi", 900)
    assert caplog.text.count("acpi meter failed") == 1


def test_ipmi_gives_the_instantaneous_reading(tmp_path):
    write_ipmitool(tmp_path, IPMI_READING)
    assert ipmi_watts(str(tmp_path / "ipmitool")) == 215


@pytest.mark.parametrize(
    ("says", "phrase"),
    [
        ("DCMI request failed because: Invalid command (c1)", "no DCMI power reading"),
        (IPMI_READING.replace(" activated", " deactivated"), "no DCMI power reading"),
        ("Could not open device at /dev/ipmi0 or /dev/ipmi/0 or /dev/ipmidev/0", "udev rule"),
        (IPMI_READING.replace("215", "0"), "read 0 W"),
    ],
    ids=["unsupported", "deactivated", "no access", "zero"],
)
def test_a_bmc_without_a_reading_is_passed_over_with_the_reason(tmp_path, settings, says, phrase):
    write_ipmitool(tmp_path / "bin", says, 1)
    meter, passed_over = meters.choose(settings())
    assert meter is None and phrase in str(passed_over["ipmi"])


@pytest.mark.parametrize("printed", ["84.5", " 84.5 W\\r", "84,5", '\\"84.5\\"', "8.45e1 watts"])
def test_a_commands_watts_as_programs_print_them(printed):
    assert command_watts(f'printf "{printed}\\n"') == 84.5


@pytest.mark.parametrize(
    "line", ["echo nan", "echo 1,234", "echo 0.08 kW", "echo -5", "echo 80; exit 1", "/bin/sleep 60 | /bin/cat"]
)
def test_a_command_that_fails_hangs_or_prints_nonsense_is_no_meter(settings, monkeypatch, line):
    monkeypatch.setattr(meters.meter, "TIMEOUT_SECONDS", 0.5)
    meter, passed_over = meters.choose(settings(meter_command=line))
    assert meter is None and not isinstance(passed_over["command"], meters.meter.Absent)


def test_a_meter_that_comes_up_after_the_worker_is_taken_up(tmp_path, settings, monkeypatch):
    monkeypatch.setattr(power, "RETRY_SECONDS", 0.05)
    with sampler_for(settings(meter_command=f"/bin/cat {tmp_path}/watts")) as sampler:
        assert sampler.sample().source == "estimate"
        write_files(tmp_path, {"watts": 70})
        reading_from(sampler, "command", 70)


@pytest.mark.parametrize(
    ("resource", "body"),
    [
        ("Power", {"PowerControl": [{"PowerConsumedWatts": 344}]}),
        ("EnvironmentMetrics", {"PowerWatts": {"Reading": 344.0}}),
    ],
)
def test_redfish_old_and_new(settings, resource, body):
    with Bmc(resource, body) as bmc, sampler_for(settings(redfish_url=bmc.url)) as sampler:
        reading_from(sampler, "redfish", 344)
        for broken in (b"<html>Busy</html>", [], {"PowerWatts": {"Reading": "n/a"}}):
            bmc.pages[bmc.reading] = broken
            reading_from(sampler, "estimate")
            bmc.pages[bmc.reading] = body
            reading_from(sampler, "redfish")
        _, passed_over = meters.choose(settings(redfish_url=bmc.url.replace("word", "wrong")))
        assert str(passed_over["redfish"]) == "the BMC answered 401 Unauthorized"
        assert "hunter2" not in str(meters.choose(settings(redfish_url="https://admin:hunter2")))
        bmc.shutdown()


SYSTEM = {"ComputerSystems": [{"@odata.id": "/redfish/v1/Systems/1"}]}
INSIDE = {"ContainedBy": {"@odata.id": "/redfish/v1/Chassis/0"}}


def watts_of(*chassis, path=""):
    """Each chassis is its type, its links and its watts."""
    root = "/redfish/v1/Chassis"
    with Bmc("Power", {}) as bmc:
        bmc.pages = {root: {"Members": [{"@odata.id": f"{root}/{number}"} for number in range(len(chassis))]}}
        for number, (kind, links, watts) in enumerate(chassis):
            power = f"{root}/{number}/Power"
            bmc.pages[f"{root}/{number}"] = {"ChassisType": kind, "Links": links, "Power": {"@odata.id": power}}
            bmc.pages[power] = {"PowerControl": [{"PowerConsumedWatts": watts}]}
        try:
            return redfish.connect(parse_settings({"redfish_url": bmc.url + path}).redfish_url, None)()
        finally:
            bmc.shutdown()


@pytest.mark.parametrize(
    ("other", "server"),
    [
        (("Card", {}, 75), ("RackMount", SYSTEM, 400)),
        (("Module", SYSTEM | INSIDE, 120), ("RackMount", SYSTEM, 400)),
        (("Enclosure", {"ComputerSystems": SYSTEM["ComputerSystems"] * 4}, 1900), ("Sled", SYSTEM | INSIDE, 400)),
        (("Rack", {}, 9000), ("RackMount", SYSTEM | INSIDE, 400)),
        (("Other", {}, 30), ("Other", SYSTEM, 400)),
    ],
)
def test_redfish_reads_the_chassis_that_is_the_whole_server(other, server):
    assert watts_of(other, server) == watts_of(server, other) == 400


def test_redfish_takes_no_part_for_a_silent_server_unless_told_to():
    chassis = (("Card", {}, 75), ("RackMount", SYSTEM, None))
    with pytest.raises(MeterError, match="whole server has no power reading"):
        watts_of(*chassis)
    assert watts_of(*chassis, path="/redfish/v1/Chassis/0") == 75


def test_of_graces_overlapping_meters_the_widest_of_each_socket_counts(tmp_path, settings):
    domains = {"CPU": 100, "SysIO": 5, "Grace": 130}
    for number, (socket, domain) in enumerate(product((0, 1), domains)):
        files = {"name": "power_meter", "device/power1_oem_info": f"{domain} Power Socket {socket}"}
        write_files(tmp_path / f"hwmon/hwmon{number}", files | {"device/power1_average": domains[domain] * 10**6})
    with sampler_for(settings()) as sampler:
        assert reading_from(sampler, "acpi", 260).scope == "cpu"


def test_the_hottest_cpu_sensor_and_the_mean_clock(tmp_path):
    set_hwmon(tmp_path, 1)
    assert (sysfs.temperature_celsius(tmp_path), sysfs.temperature_celsius(tmp_path / "none")) == (67.5, None)
    write_files(tmp_path / "sys/devices/system/cpu", {f"cpu{n}/cpufreq/scaling_cur_freq": n * 10**6 for n in (1, 2, 3)})
    assert (sysfs.clock_mhz([2, 3], tmp_path), sysfs.clock_mhz([7], tmp_path)) == (2500, None)


@pytest.mark.slow
def test_a_job_outlives_its_meter_and_says_which_part_was_estimated(site):
    set_hwmon(site.root / "hwmon", 150_000_000)
    site.settings |= {"meter": "acpi", "hwmon_dir": site.root / "hwmon", "meter_seconds": 0.1, "idle_watts": 100}
    stalled_job(site)
    site.start("worker")
    stalled_child(site)
    until(lambda: site.count("shifts WHERE energy_source = 'acpi'"), "a measured stretch")
    shutil.rmtree(site.root / "hwmon/hwmon1")
    until(lambda: site.count("attempts WHERE energy_source LIKE '%estimate'"), "an estimated stretch")
    release(site)
    assert_all_succeed(site)
    stats = site.json("stats", "last")
    assert (stats["energy_source"], stats["energy_scope"]) == ("acpi+estimate", "machine")
    assert 0 < stats["above_idle_joules"] < stats["energy_joules"] / 2
    assert [period["temperature_celsius"] for period in stats["timeline"]][-1] == 67.5
