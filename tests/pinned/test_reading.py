"""The JSON and exit code of each command that only reads, over the made-up machines."""

import json

import pytest

from tests.lab.parts import REPO

pytestmark = pytest.mark.slow

CASES = [
    case
    for name in ("machines", "logs", "queues")
    for case in json.loads((REPO / f"tests/cases/{name}.json").read_text())
]
DISTROS = {
    "debian": "ID=debian\nVERSION_ID=13",
    "ubuntu": "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=26.04",
    "mint": 'ID=linuxmint\nID_LIKE="ubuntu debian"\nVERSION_ID=22',
    "fedora": "ID=fedora\nVERSION_ID=42",
    "alma": 'ID=almalinux\nID_LIKE="rhel centos fedora"\nVERSION_ID=9.4',
    "arch": "ID=arch",
    "tumbleweed": 'ID=opensuse-tumbleweed\nID_LIKE="opensuse suse"',
    "gentoo": "ID=gentoo",
    "nixos": "ID=nixos",
}
#: A machine on which every piece of advice that depends on the distribution is given.
TROUBLED = {
    "etc/modprobe.d/off.conf": "blacklist amdgpu",
    "proc/cmdline": "ro nomodeset",
    "proc/sys/kernel/osrelease": "6.8.0-45-default",
    "var/lib/dkms/amdgpu/6.8.5/source/dkms.conf": "",
}


def with_short_routes(done):
    """Keep only each route's commands. The distributions' answers have the routes' texts."""
    report = json.loads(done.stdout)
    routes = [{route["id"]: route["commands"]} for route in report["routes"]]
    return {"exit": done.returncode, **report, "routes": routes}


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_a_case(case, cli, make_machine, pinned):
    root = make_machine(*case["cards"], files=case.get("files"))
    log = ("--log", "-") if "log" in case else ()
    options = dict(env=case.get("env"), input=case.get("log", ""))
    done = cli("diagnose", "--root", root, "--json", *log, **options)
    pinned(case["id"], with_short_routes(done))


@pytest.mark.parametrize("distro", DISTROS)
def test_a_distribution(distro, cli, make_machine, pinned):
    root = make_machine("rx5600xt", files=TROUBLED | {"etc/os-release": DISTROS[distro]})
    pinned(distro, cli("diagnose", "--root", root, "--json"))


@pytest.mark.parametrize(
    "command",
    [
        "diagnose --example rx5600xt",
        "diagnose --example nothing",
        f"diagnose --snapshot {REPO}/tests/stored/snapshot-1.json",
        "gpus --example rx5600xt",
        "explain",
        "explain isa-mismatch",
        "audit /bin/true --target gfx1010",
        "patches list",
        f"patches check --source {REPO}/kpatches/example",
        "env",
        "fallback --reset",
    ],
    ids=lambda command: command.replace(str(REPO), ""),
)
def test_a_command(command, cli, pinned):
    pinned(command.replace(str(REPO), ""), cli(*command.split(), "--json"))


def test_a_snapshot(cli, make_machine, pinned):
    root = make_machine("rx5600xt", "raphael", files=TROUBLED)
    stored = json.loads(cli("snapshot", "--root", root, "--output", "-").stdout)
    del stored["nodes"][0]["properties"]["cpu_cores_count"]
    pinned("snapshot", stored)
