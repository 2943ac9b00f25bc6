"""List what we know of AMD's GPUs: PCI ids, targets, families, and what each target lacks.

The ids up to RDNA2 are those of `amdgpu_drv.c` in Linux 6.12. The kernel has no list of later
chips, because it binds them by class. The common ones are here, and the rest are known by
`gfx_target_version`.
"""

import re

from rdna1fix.frozen import frozen

Version3 = tuple[int, int, int]


@frozen
class Chip:
    """A GPU chip, with its target and its name for people."""

    gfx: str
    name: str


_IDS = {
    Chip("gfx1010", "Navi 10 (RX 5600, RX 5700)"): "731F",
    Chip("gfx1010", "Navi 10 (Pro W5700 and kin)"): "7310 7312 7318 7319 731A 731B 731E",
    Chip("gfx1011", "Navi 12 (Pro V520, Pro 5600M)"): "7360 7362",
    Chip("gfx1012", "Navi 14 (RX 5300, RX 5500)"): "7340",
    Chip("gfx1012", "Navi 14 (Pro W5500 and kin)"): "7341 7343 7347 734F",
    Chip("gfx1013", "Cyan Skillfish (BC-250)"): "13DB 13F9 13FA 13FB 13FC 13FE 143F",
    Chip("gfx801", "Carrizo"): "9870 9874-9877",
    Chip("gfx802", "Tonga"): "6920 6921 6928 6929 692B 692F 6930 6938 6939 693B",
    Chip("gfx803", "Fiji"): "7300 730F",
    Chip("gfx803", "Polaris"): "67C0-67FF 6FDF 6980-699F 694C-694F",
    Chip("gfx900", "Vega 10"): "6860-687F",
    Chip("gfx902", "Raven"): "15D8 15DD",
    Chip("gfx904", "Vega 12"): "69A0-69AF",
    Chip("gfx906", "Vega 20"): "66A0-66AF",
    Chip("gfx908", "Arcturus"): "7388 738C 738E 7390",
    Chip("gfx90a", "Aldebaran"): "7408 740C 740F 7410",
    Chip("gfx90c", "Renoir"): "15E7 1636 1638 164C",
    Chip("gfx942", "Instinct MI300"): "74A0-74A2 74A5",
    Chip("gfx1030", "Navi 21"): "73A0-73BF",
    Chip("gfx1031", "Navi 22"): "73C0 73C1 73C3 73DA-73DF",
    Chip("gfx1032", "Navi 23"): "73E0-73EF 73FF",
    Chip("gfx1033", "Van Gogh"): "163F 1435",
    Chip("gfx1034", "Navi 24"): "7420-7424 743F",
    Chip("gfx1035", "Rembrandt"): "164D 1681",
    Chip("gfx1036", "Raphael and kin"): "13C0 1506 164E",
    Chip("gfx1100", "Navi 31"): "7448 744C 745E",
    Chip("gfx1101", "Navi 32"): "7470 747E",
    Chip("gfx1102", "Navi 33"): "7480 7483 7489",
    Chip("gfx1103", "Phoenix"): "15BF 15C8 1900 1901",
    Chip("gfx1150", "Strix Point"): "150E",
    Chip("gfx1151", "Strix Halo"): "1586",
    Chip("gfx1200", "Navi 44"): "7590",
    Chip("gfx1201", "Navi 48"): "7550 7551",
}
CHIPS = {
    device_id: chip
    for chip, spans in _IDS.items()
    for span in spans.split()
    for device_id in range(int(span[:4], 16), int(span[-4:], 16) + 1)
}

RDNA1 = "RDNA1"
BC250 = "gfx1013"

# The first prefix that a target begins with names its family.
_FAMILIES = {
    "gfx101": RDNA1,
    "gfx103": "RDNA2",
    "gfx11": "RDNA3",
    "gfx120": "RDNA4",
    "gfx908": "CDNA1",
    "gfx90a": "CDNA2",
    "gfx94": "CDNA3",
    "gfx95": "CDNA4",
    "gfx90": "Vega",
    "gfx8": "GCN3/4",
    "gfx7": "GCN2",
}
_INTEGRATED = ("gfx700", "gfx801", "gfx810", "gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035")
_INTEGRATED_LATER = ("gfx1036", "gfx1037", "gfx1103", "gfx115")


def target_name(version: Version3) -> str:
    """Return the target of a version: `gfx90a` for 9.0.10."""
    return f"gfx{version[0]}{version[1]:x}{version[2]:x}"


def target_version(gfx: str) -> Version3:
    """Return the version of a target: 9.0.10 for `gfx90a`."""
    return int(gfx[3:-2]), int(gfx[-2], 16), int(gfx[-1], 16)


def identify(device_id: int | None, gfx_target_version: int | None) -> str | None:
    """Return a GPU's real target. As in the runtime, the PCI id counts first up to gfx10."""
    number = gfx_target_version or 0
    version = (number // 10000 % 100, number // 100 % 100, number % 100)
    if device_id in CHIPS and version[0] <= 10:
        return CHIPS[device_id].gfx
    return target_name(version) if version[0] else None


def family(gfx: str | None) -> str | None:
    """Return a target's family, such as `RDNA1`, or None if it is unknown."""
    return next((name for start, name in _FAMILIES.items() if (gfx or "").startswith(start)), None)


def is_integrated(gfx: str | None) -> bool:
    """Return whether a target is found only inside CPUs. The BC-250 counts as a card."""
    return (gfx or "").startswith(_INTEGRATED + _INTEGRATED_LATER)


def has_dot_products(gfx: str) -> bool:
    """Return whether an RDNA1 target has the dot-product instructions."""
    return gfx in ("gfx1011", "gfx1012")


def runs_safely(gfx: str, code_for: str) -> bool:
    """Return whether an RDNA1 card has every instruction that code for another target may use."""
    if family(code_for) != RDNA1:
        return False
    return has_dot_products(gfx) or not has_dot_products(code_for)


def lacks(gfx: str | None) -> tuple[str, ...]:
    """Return the features that an RDNA1 target lacks. We keep no such list for other targets."""
    if gfx is None or family(gfx) != RDNA1:
        return ()
    dots = () if has_dot_products(gfx) else ("dot products",)
    return (*dots, "working flat-address offsets", "matrix instructions", "bf16 arithmetic")


RDNA1_IDS = frozenset(device_id for device_id, chip in CHIPS.items() if family(chip.gfx) == RDNA1)

#: The targets that forums tell owners to override to.
OVERRIDE_TARGETS = ("gfx1030", "gfx1100")

#: The names that cards are sold under, for a text that gives no PCI id.
_MODELS = {
    "gfx1011": r"V520|BC-?160|Pro 5600M|Navi ?12",
    "gfx1010": r"5[67]00(?![GUH]|X\b)|Navi ?10",
    "gfx1012": r"5[35]00(?![GUH])|Navi ?14",
    "gfx1013": r"BC-?250",
    "gfx1030": r"6[89][05]0",
    "gfx1031": r"67[05]0",
    "gfx1032": r"66[05]0",
    "gfx1034": r"6[45]00",
    "gfx1100": r"79[05]0",
    "gfx1101": r"7[78]00",
    "gfx1102": r"76[05]0",
    "gfx1200": r"9060",
    "gfx1201": r"9070",
    "gfx803": r"RX ?[45][5-9]0\b",
    "gfx90c": r"Cezanne|Lucienne|Barcelo",
}


def target_named(name: str | None) -> str | None:
    """Return the real target of a card, by the name of its chip or its model."""
    if not name:
        return None
    if name.startswith("gfx"):
        return name
    if "Ryzen" in name:  # Its model numbers look like those of cards.
        return None
    chips = [(chip.gfx, re.split(r" \(| and ", chip.name)[0]) for chip in _IDS]
    for gfx, pattern in (*chips, *_MODELS.items()):
        if re.search(pattern, name, re.IGNORECASE):
            return gfx
    return None
