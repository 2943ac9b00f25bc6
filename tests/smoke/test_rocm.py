"""`smoke --rocm` on Debian 12's real HIP, over the KFD double, where kernels compute nothing."""

import json

import pytest

from tests.lab import debian, kernels, kfd_queue
from tests.lab.parts import ON_MACHINE, need_program, need_root
from tests.smoke.conftest import statuses

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def hip():
    """ROCm 5.2, the oldest that we support. Debian 12 has no rocBLAS and no MIOpen."""
    packages = ("libamdhip64-5", "libamd-comgr2", "libhsa-runtime64-1", "libhsakmt1")
    return debian.unpack("bookworm", *packages) / "usr"


@pytest.fixture
def on_card(cli, make_machine):
    need_root()
    need_program("cc")
    prefix = [ON_MACHINE, make_machine("rx5600xt", kernel="6.12.9")]
    return lambda *arguments, **variables: cli(*arguments, prefix=prefix, env=variables)


def test_a_card_that_computes_nothing_is_wrong(hip, on_card):
    done = on_card("smoke", "--rocm", hip, "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"], report["failed_layer"]) == (1, False, "copies")
    assert report["device"]["hip"].startswith("5.2.")
    assert report["device"]["pci_slot"] == "0000:03:00.0"
    ran = {name: status for name, status in statuses(report).items() if status != "skipped"}
    wrong = dict.fromkeys(("copy-small", "copy-large", "fill"), "wrong")
    assert ran == {"startup": "pass", "queue": "pass"} | wrong


def test_a_refused_queue_is_named_as_the_layer(hip, on_card, tmp_path):
    """The kernel's own check is told of another card, so it refuses the sizes."""
    stock, _ = kfd_queue.stock_and_patched(kernels.installed("6.12").tree, tmp_path)
    judge = {"KFD_DOUBLE_JUDGE": str(stock.library), "KFD_DOUBLE_UNITS": "40"}
    done = on_card("smoke", "--rocm", hip, **judge)
    assert done.returncode == 1 and "The first layer that fails: the queue." in done.stdout
    assert "not run after queue failed" in done.stdout


def test_with_no_pytorch_plain_smoke_offers_the_installed_rocm(hip, on_card):
    folder = hip / "lib/x86_64-linux-gnu"
    done = on_card("smoke", "--python", "/usr/bin/python3", LD_LIBRARY_PATH=str(folder))
    assert done.returncode == 3 and f" --rocm {folder}\n" in done.stderr


def test_a_search_does_not_start_without_miopen(hip, on_card):
    done = on_card("fallback", "--rocm", hip, "--yes", "--json")
    assert done.returncode == 3 and "has no rocBLAS and no MIOpen" in done.stdout


def test_a_hidden_card_gives_no_verdict(hip, on_card):
    done = on_card("smoke", "--rocm", hip, ROCR_VISIBLE_DEVICES="7")
    assert done.returncode == 3 and "HIP sees no GPU" in " ".join(done.stderr.split())


def test_a_damaged_library_fails_in_the_runtime(on_card, tmp_path):
    (tmp_path / "libamdhip64.so.6").write_text("cut short")
    done = on_card("smoke", "--rocm", tmp_path, "--json")
    assert (done.returncode, json.loads(done.stdout)["failed_layer"]) == (1, "the runtime")


@pytest.mark.parametrize(
    ("name", "code", "cause"), [("gone", 2, "is not a folder"), (".", 3, "There is no ROCm in")]
)
def test_a_folder_without_rocm_is_refused(name, code, cause, cli, tmp_path):
    done = cli("smoke", "--rocm", tmp_path / name)
    assert done.returncode == code and cause in " ".join(done.stderr.split())
