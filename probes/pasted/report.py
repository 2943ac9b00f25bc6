"""Read what a pasted text says of a machine: a forum post or an issue, with whatever it quotes."""

import html
import re
from collections.abc import Iterable, Iterator, Mapping

from rdna1fix.credentials import without_secrets
from rdna1fix.errors import BadInput
from rdna1fix.faults.clues import PROGRAM
from rdna1fix.faults.scan import scan
from rdna1fix.probes.facts import KERNEL_QUOTE, Driver, Environment, Line, PastedReport, System
from rdna1fix.probes.logs.cleaning import without_typography
from rdna1fix.probes.logs.reading import STDIN, read_text
from rdna1fix.probes.logs.signs import signs
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.pasted import prose
from rdna1fix.probes.pasted.gpus import find_gpus
from rdna1fix.probes.pasted.settings import find_settings
from rdna1fix.probes.pasted.thread import without_other_owners
from rdna1fix.probes.python.packages import Torch
from rdna1fix.probes.settings.variables import relevant
from rdna1fix.probes.software.stack import Stack
from rdna1fix.probes.system.dkms import AMD_PACKAGE, DkmsEntry, parse_status_line
from rdna1fix.probes.system.install_records import DKMS_TREE
from rdna1fix.probes.system.kernel_modules import ModuleState
from rdna1fix.text import WINDOWS, size

MAX_REPORT_BYTES = 8 << 20
_LONGEST_QUOTE = 200
_MOST_QUOTES = 200
_MOST_DKMS_QUOTES = 99

_RELEASE = r"(\d{1,2}\.\d{1,3}(?:\.\d{1,3})?)"
_KERNEL = r"(\d\.\d{1,2}\.\d[\w.+~-]{0,60}?)"
#: A kernel's version as people write it, which may have only two numbers.
_SERIES = r"([4-9]\.\d{1,2}(?!\d)(?:[.+~-]\w{1,20}){0,9})"
#: How each fact is printed, the surest way first.
_FACTS = {
    "torch": (
        r"PyTorch version: (\d[\w.+]{2,60})",
        r"(?i)\b(?:py)?torch(?: version)?[ :=_\"'-]{1,40}"
        r"(\d\.\d[\w.]{1,30}\+(?:rocm|cu|cpu)[\w.]{0,30})",
        r"^torch(?:==| +)(\d[\w.+]{2,60})\s*$",
    ),
    "hip": (r"ROCM used to build PyTorch: (\d[\w.-]{2,40})",),
    "cuda": (r"CUDA used to build PyTorch: (\d[\d.]{1,9})",),
    "no-hip": (r"ROCM used to build PyTorch: (N/A)",),
    "numpy": (rf"^(?:\[pip3?\] )?numpy(?:==| +){_RELEASE}\s*$",),
    "python": (r"\bPython(?: version:)?[ -](3\.\d{1,2})\b",),
    "glibc": (r"glibc-?(2\.\d\d)",),
    "rocm": (rf"^ROCm [Vv]ersion:? {_RELEASE}\s*$", rf"/opt/rocm-{_RELEASE}"),
    "kernel": (
        rf"\bLinux (?:version|[\w.-]{{1,64}}) {_KERNEL} [(#]",
        rf"platform: Linux-{_KERNEL}-x86_64",
        rf"uname -r\s*\n{_KERNEL}\s",
        rf"(?i)\bkernel(?: version| is)?[\s:*`|=]{{1,12}}(?:Linux[ -]|v)?{_SERIES}",
        rf"(?<![a-z] )\b[Ll]inux[ -]{_SERIES}",
        rf"\b(?:on|with|is|run|running) Linux {_SERIES}",
        r"(?<![\w.-])([4-9]\.\d{1,2}\.\d{1,3}(?:-\d{1,3}-(?:generic|amd64)|-arch\d-\d|\+deb\d\d-amd64))",
        rf"(?i)(?<![\w.-]){_SERIES} kernel\b",
    ),
    "distro": (r"^OS: ([\w /.()-]{3,80}?)(?: \(?x86_64\)?)?\s*$", r'PRETTY_NAME="([^"\n]{3,80})"'),
}

#: These run a CUDA or a CPU build of PyTorch on an AMD card.
_OTHER_BACK_END = re.compile(r"(?i)ZLUDA|DirectML")


def _cleaned(data: bytes) -> str:
    """Return the text without Markdown's quote marks and escapes, or a web page's entities."""
    text = html.unescape(data.decode(errors=WINDOWS)).replace("\ufeff", "").replace("\r\n", "\n")
    text = without_typography(text.encode(errors="replace")).decode()
    return re.sub(r"(?m)^(?: {0,3}>)+ ?|\\(?=[_*\[\]#])", "", text)


class PastedText:
    """A pasted text, and the name by which findings cite it."""

    def __init__(self, text: str, name: str) -> None:
        self.text, self.name = text, name

    def line_at(self, at: int) -> Line:
        """Return the line at this offset as a short quote, without any secrets."""
        begins = self.text.rfind("\n", 0, at) + 1
        if at - begins >= _LONGEST_QUOTE // 2:
            begins = at
        words = without_secrets(self.text[begins : begins + 4000].partition("\n")[0]).split()
        return Line(self.name, self.text.count("\n", 0, at) + 1, " ".join(words)[:_LONGEST_QUOTE])

    def facts(self) -> dict[str, re.Match[str]]:
        """Return the surest match for each fact that the text gives."""
        found = {}
        for name, patterns in _FACTS.items():
            for pattern in patterns:
                if match := re.search(pattern, self.text, re.MULTILINE):
                    found[name] = match
                    break
        return found

    def dkms(self) -> Iterator[tuple[DkmsEntry, int]]:
        """Yield each line of `dkms status` for AMD's package, with its offset."""
        for match in re.finditer(rf"(?m)^\s{{0,9}}{AMD_PACKAGE}[/,] ?\d.*", self.text):
            if entry := parse_status_line(match[0]):
                yield entry, match.end() - 1


def _torch(said: Mapping[str, str]) -> Torch | None:
    """Return the PyTorch that the text names, or None if it does not say which build that is."""
    version = said.get("torch", "").rstrip(".")
    names_build = re.search(r"\+(?:rocm|cu|cpu)", version) or "hip" in said or "no-hip" in said
    if not (version and names_build):
        return None
    cuda = said.get("cuda")
    if match := re.search(r"\+cu(\d+)(\d)", version):
        cuda = f"{match[1]}.{match[2]}"
    return Torch("", version, said.get("hip"), cuda)


def _stack(said: Mapping[str, str], text: str) -> Stack:
    torch = _torch(said)
    if torch and not torch.built_with and _OTHER_BACK_END.search(text):
        torch = None
    rocm = said.get("rocm")
    if torch and "+rocm" in torch.version:
        rocm = torch.built_with
    return Stack(
        python_version=said.get("python"),
        torch=torch,
        numpy_version=said.get("numpy"),
        glibc_version=said.get("glibc"),
        runtime_version=rocm,
        miopen_version=rocm,
    )


def _system(said: Mapping[str, str]) -> System:
    name = said.get("distro")
    if name is None:
        return System(said.get("kernel"))
    words = name.lower().replace("linux ", "").split()
    return System(said.get("kernel"), next(iter(words), None), distro_name=name)


def _driver(entries: Iterable[DkmsEntry], kernel: str | None) -> Driver:
    for entry in entries:
        if entry.installed and entry.kernel == kernel:
            return Driver(loaded=True, version=entry.version, flavour="amdgpu-dkms")
    return Driver(loaded=True)


def _read(name: str, shown: str) -> bytes:
    data = bytearray()
    for chunk in read_text(name, shown):
        data += chunk
        if len(data) > MAX_REPORT_BYTES:
            raise BadInput(
                f"The report {shown} is over the limit of {size(MAX_REPORT_BYTES)}.",
                "Give the post itself, and a long log beside it with --log.",
            )
    return bytes(data)


def read_report(name: str) -> Machine:
    """Return the machine that a pasted text describes. `-` is standard input.

    Nothing of the live machine is read.
    """
    shown = STDIN if name == "-" else name
    pasted = PastedText(without_other_owners(_cleaned(_read(name, shown))), shown)
    facts = pasted.facts()
    settings = find_settings(pasted.text)
    entries = dict(pasted.dkms())
    said = {fact: match[1] for fact, match in facts.items()}
    variables = relevant({name: value for name, (value, _) in settings.items()})

    places = {name: settings[name][1] for name in variables}
    for entry, at in list(entries.items())[:_MOST_DKMS_QUOTES]:
        places[f"{DKMS_TREE}/{entry.module}/{entry.version}"] = at
    sources = {"torch": "/version.py", "numpy": "numpy", "kernel": KERNEL_QUOTE}
    places |= {source: facts[fact].start() for fact, source in sources.items() if fact in facts}
    quotes = {source: pasted.line_at(at) for source, at in list(places.items())[:_MOST_QUOTES]}

    kernel = said.get("kernel")
    words = prose.writers_part(pasted.text)
    events = tuple(scan([pasted.text.encode(errors="replace")], shown, signs=signs()))
    return Machine(
        system=_system(said),
        driver=_driver(entries, kernel),
        environment=Environment(variables),
        stack=_stack(said, pasted.text),
        log_events=events,
        modules=ModuleState(tuple(entries), headers=(kernel,) if kernel else ()),
        report=PastedReport(
            shown,
            find_gpus(pasted.text, pasted.line_at),
            quotes,
            prose.spoken_programs(words, any(e.kind == PROGRAM for e in events)),
            prose.stated_platform(words),
            prose.spoken_platforms(words),
            prose.complaint_in(words),
        ),
    )
