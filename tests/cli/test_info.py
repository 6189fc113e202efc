import json

import pytest

from l0py.cli import main


def test_info_shows_the_topology_and_the_recommended_sizes(device, capsys):
    assert main(["info", "-d", device.selector]) == 0
    title, *lines = capsys.readouterr().out.splitlines()
    rows = dict(map(str.strip, line.strip().split("  ", 1)) for line in lines if "  " in line.strip())
    assert device.name in title
    assert rows["Hardware threads"] == str(device.topology.hardware_threads or "unavailable")
    assert rows["Recommended group size"] == str(device.recommended.group_size)
    assert (rows["Temperature"] == "unavailable") == (device.telemetry().temperature_celsius is None)


def test_info_as_json_has_every_property_group(device, capsys):
    assert main(["info", "--json", "-d", device.selector]) == 0
    (found,) = json.loads(capsys.readouterr().out)["devices"]
    assert found["topology"]["xe_cores"] == device.topology.xe_cores
    assert found["sub_group_sizes"] == list(device.sub_group_sizes)
    assert {name for name in dir(device) if name.endswith("properties")} <= set(found)
    assert "power_watts" in found["telemetry"]


@pytest.mark.parametrize("selector", ["opencl:fpga", "nonsense"])
def test_info_without_a_device_says_why(capsys, selector):
    assert main(["info", "-d", selector]) == 1
    assert selector in capsys.readouterr().err
