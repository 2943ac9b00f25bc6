"""List the MIOpen settings that are worth trying on RDNA1, in the order to try them."""

from collections.abc import Mapping
from dataclasses import field

from rdna1fix.diagnosis.runtime import older_than
from rdna1fix.frozen import frozen

_DEPRECATED_SOLVERS = "MIOPEN_DEBUG_ENABLE_DEPRECATED_SOLVERS"
#: The ROCm release that first reads a variable. The others are in every release from 5.2.
_SINCE = {_DEPRECATED_SOLVERS: "5.7"}


@frozen
class MiopenSettings:
    """One candidate of the search. With `enabled` false, PyTorch does not use MIOpen at all."""

    name: str
    about: str
    variables: Mapping[str, str] = field(default_factory=dict)
    enabled: bool = True
    gone_in: str | None = None
    """From this ROCm release on, it leaves MIOpen the same solvers as another candidate."""

    def is_worth_trying(self, version: str | None) -> bool:
        """Return whether it changes anything in this MIOpen. No version means the newest."""
        return self.gone_in is None or older_than(version, self.gone_in)

    def understood_by(self, version: str | None) -> dict[str, str]:
        """Return those of its variables that this MIOpen knows. No version means the newest."""
        settings = self.variables.items()
        return {
            name: value
            for name, value in settings
            if not older_than(version, _SINCE.get(name, "0"))
        }


def _off(*switches: str) -> dict[str, str]:
    return {f"MIOPEN_DEBUG_{switch}": "0" for switch in switches}


MIOPEN_SETTINGS = (
    MiopenSettings("default", "MIOpen's own choice"),
    MiopenSettings("no-gemm", "no convolution through rocBLAS", _off("CONV_GEMM")),
    MiopenSettings("no-assembly", "no assembly kernels", _off("GCN_ASM_KERNELS")),
    MiopenSettings(
        "gemm-only",
        "every convolution through rocBLAS",
        _off("CONV_WINOGRAD", "CONV_DIRECT", "CONV_FFT", "CONV_IMPLICIT_GEMM"),
    ),
    MiopenSettings(
        "opencl-direct",
        "the older direct kernels",
        _off("CONV_GEMM", "CONV_WINOGRAD")
        | {_DEPRECATED_SOLVERS: "1", "MIOPEN_FIND_MODE": "NORMAL"},
        gone_in="7.2",
    ),
    MiopenSettings(
        "naive",
        "the plainest kernels",
        _off("CONV_GEMM", "CONV_WINOGRAD", "CONV_FFT", "CONV_IMPLICIT_GEMM"),
    ),
    MiopenSettings("no-miopen", "PyTorch's own kernels, without MIOpen", enabled=False),
)
