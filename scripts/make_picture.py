"""Record docs/from-crash-to-fix.svg on the tests' made-up RX 5700 XT. It needs root."""

import io
import re
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from tests.fix import index
from tests.fix.owner import CONVOLVE, Owner
from tests.lab import machine

PICTURE = Path(__file__).resolve().parents[1] / "docs/from-crash-to-fix.svg"
TITLE = "Real output, on a made-up RX 5700 XT with stand-ins for ROCm's PyTorch"


def record(home: Path, url: str, console: Console) -> None:
    machine.build(home / "root", ["rx5700xt"])
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "FORCE_COLOR": "1", "LANG": "C.UTF-8"}
    owner = Owner(home, home / "root", env, url, home / "wheels")
    owner.project = owner.project.rename(home / "project")
    owner.env["PATH"] = f"{owner.old_venv().parent}:{owner.env['PATH']}"
    owner.env["PYTHONWARNINGS"] = "ignore"
    owner.offer_native()
    (owner.project / "train.py").write_text(CONVOLVE)
    (home / ".bashrc").write_text("export HSA_OVERRIDE_GFX_VERSION=10.3.0\n")

    def show(line: str, said: str) -> None:
        for text in (f"\x1b[1;35m$\x1b[0;1m {line}\x1b[0m", said.strip(), ""):
            console.print(Text.from_ansi(text.replace(str(home), "~")))

    show("python train.py", owner.types("python train.py", None))
    show("rdna1fix diagnose", owner.types("rdna1fix diagnose", 1))
    owner.fixes("--link --need=training -- python train.py")
    show("rdna1fix fix -- python train.py", f"[its questions and steps are left out]{owner.stdout}")
    show("python train.py", owner.types("python train.py"))


if __name__ == "__main__":
    screen = Console(file=io.StringIO(), width=80, record=True, force_terminal=True)
    with tempfile.TemporaryDirectory() as folder, index.serving(Path(folder, "wheels")) as address:
        record(Path(folder), address, screen)
    svg = screen.export_svg(title=TITLE, theme=MONOKAI)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    PICTURE.write_text(re.sub(r"(?s)@font-face \{.*?\}", "", svg))  # it would load from the web
