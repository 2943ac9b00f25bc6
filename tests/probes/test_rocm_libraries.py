"""Finding the libraries of a ROCm installation, in each layout that owners have."""

import pytest

from rdna1fix.probes.software import rocm_libraries
from rdna1fix.probes.software.rocm_libraries import HIP, MIOPEN, ROCBLAS
from tests.lab import stacks

SITE = "lib/python3.12/site-packages"
#: The folder of HIP, its file, and the folder of the other libraries if that differs.
LAYOUTS = {
    "Debian": ("lib/x86_64-linux-gnu", "libamdhip64.so.5.2.21153-", None),
    "/opt/rocm": ("lib", "libamdhip64.so.6", None),
    "the folder itself": (".", "libamdhip64.so", None),
    "PyTorch's wheel": (f"{SITE}/torch/lib", "libamdhip64.so", None),
    "AMD's wheels": (
        f"{SITE}/_rocm_sdk_core/lib",
        "libamdhip64.so.7",
        f"{SITE}/_rocm_sdk_libraries_gfx101X_dgpu/lib",
    ),
    "ollama": ("lib/ollama/rocm", "libamdhip64.so.6.3.60303", None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_libraries_of_a_layout_are_found(layout, tmp_path):
    top = tmp_path / "a [ROCm] *folder"
    folder, hip, others = LAYOUTS[layout]
    files = {HIP: top / folder / hip}
    files |= {name: top / (others or folder) / f"{name}.so.1" for name in (ROCBLAS, MIOPEN)}
    stacks.write(top, dict.fromkeys(files.values(), b"library"))
    installation = rocm_libraries.find_installation(str(top))
    assert installation == str(top / folder)
    assert rocm_libraries.libraries_of(installation) == {n: str(p) for n, p in files.items()}


def test_a_dead_link_and_a_loop_of_links_are_no_installation(tmp_path):
    (tmp_path / "libamdhip64.so").symlink_to("gone")
    (tmp_path / "loop").symlink_to(".")
    assert rocm_libraries.find_installation(str(tmp_path)) is None


def test_the_fingerprint_changes_with_any_library(tmp_path):
    stacks.write(tmp_path, {"libamdhip64.so.6": b"hip", "libMIOpen.so.1": b"old"})
    before = rocm_libraries.fingerprint(str(tmp_path))
    assert before == rocm_libraries.fingerprint(str(tmp_path))
    (tmp_path / "libMIOpen.so.1").write_bytes(b"upgraded")
    assert before != rocm_libraries.fingerprint(str(tmp_path))
