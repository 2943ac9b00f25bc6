"""A QEMU guest with no network, driven through a root shell on its second serial port."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.vm.base import run

_OVMF = Path("/usr/share/OVMF")
_DISKS = ("root", "boot")
_PATIENCE = 1800  # emulation on a busy machine
_VGA_TEXT = 0xB8000


class Down(Exception):
    """The guest stopped: it panicked, or shut down."""


class Guest:
    """Disks in a folder, on top of others that stay as they are. Each boot is one QEMU."""

    def __init__(self, folder, images, project, parent="plain"):
        self.folder, self.images, self.project = folder, images, project
        self.process = None
        self._boots = 0
        folder.mkdir(parents=True)
        for disk in _DISKS:
            if isinstance(parent, Guest):
                backing = ("-Fqcow2", "-b", parent.folder / disk)
            else:
                backing = ("-Fraw", "-b", images / parent / f"{disk}.img")
            run("qemu-img", "create", "-fqcow2", *backing, folder / disk)

    def _firmware(self, secure_boot):
        if not secure_boot:
            return ["-M", "pc", "-kernel", self.images / "grub.img"]
        variables = self.folder / "variables"
        if not variables.exists():
            shutil.copy(_OVMF / "OVMF_VARS_4M.ms.fd", variables)
        return [
            *("-M", "q35,smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"),
            *("-drive", f"if=pflash,format=raw,readonly=on,file={_OVMF}/OVMF_CODE_4M.ms.fd"),
            *("-drive", f"if=pflash,format=raw,file={variables}"),
            *("-drive", f"if=none,id=esp,format=raw,readonly=on,file=fat:{self.images}/esp"),
            *("-device", "virtio-blk-pci,drive=esp,bootindex=0,addr=0x10"),
        ]

    def _drives(self):
        """UEFI shows the boot loader only the disks that have a boot index."""
        disks = [f"format=qcow2,file={self.folder / disk}" for disk in _DISKS]
        for number, disk in enumerate([*disks, f"format=raw,readonly=on,file={self.project}"], 1):
            yield from ("-drive", f"if=none,id=disk{number},cache=unsafe,{disk}")
            yield from ("-device", f"virtio-blk-pci,drive=disk{number},bootindex={number}")

    def power_on(self, secure_boot=False):
        """The display is an old Radeon: udev asks for amdgpu, which then declines it."""
        self._boots += 1
        self.console = self.folder / f"console-{self._boots}.log"
        self._sockets = Path(tempfile.mkdtemp(prefix="guest-"))
        argv = [
            *("qemu-system-x86_64", "-accel", "tcg,tb-size=1024", "-cpu", "qemu64", "-m", "2G"),
            *("-nic", "none", "-display", "none", "-no-reboot", "-vga", "none"),
            *("-device", "ati-vga,model=rv100,romfile=vgabios-ati.bin"),
            *self._firmware(secure_boot),
            *self._drives(),
            *("-serial", f"file:{self.console}", "-device", "virtio-rng-pci"),
            *("-serial", f"unix:{self._sockets}/shell,server=on"),
            *("-monitor", f"unix:{self._sockets}/monitor,server=on,wait=off"),
        ]
        with (self.folder / "qemu.log").open("w") as log:
            self.process = subprocess.Popen(list(map(str, argv)), stdout=log, stderr=log)
        self._shell, self._heard = self._connect("shell"), ""

    def _connect(self, name):
        while self.process.poll() is None:
            channel = socket.socket(socket.AF_UNIX)
            if channel.connect_ex(str(self._sockets / name)) == 0:
                channel.settimeout(_PATIENCE)
                return channel
            channel.close()
            time.sleep(0.1)
        raise Down((self.folder / "qemu.log").read_text())

    def _until(self, pattern):
        """Wait for a pattern. Returns what came before it, and the match."""
        while not (match := re.search(pattern, self._heard)):
            if not (piece := self._shell.recv(1 << 16)):
                self.cut_power()
                raise Down(self._console_text()[-3000:])
            self._heard += piece.decode(errors="replace")
        before, self._heard = self._heard[: match.start()], self._heard[match.end() :]
        return before, match

    def ready(self):
        """Wait for the end of the boot."""
        self._until("AGENT-READY\n")
        return self

    def boot(self, secure_boot=False):
        self.power_on(secure_boot)
        return self.ready()

    def start(self, command):
        """Give the shell a command, and do not wait."""
        line = f'sh -c {shlex.quote(command)} </dev/null; echo "@exit $?"\n'
        self._shell.sendall(line.encode())

    def sh(self, command, expect=0):
        """Run a command as root, and return what it printed."""
        began = time.monotonic()
        self.start(command)
        said, ending = self._until(r"@exit (\d+)\n")
        code = ending[1]
        with (self.folder / "commands.log").open("a") as log:
            log.write(f"# {command}\n{said}[exit {code}, {time.monotonic() - began:.0f} s]\n")
        assert expect in (None, int(code)), f"`{command}` exited with {code}:\n{said}"
        return said.strip()

    def json(self, command, expect=0):
        """The object that an rdna1fix command prints."""
        said = self.sh(f"{command} --json 2>/run/said; e=$?; cat /run/said; exit $e", expect)
        return json.JSONDecoder().raw_decode(said)[0]

    def wait_for(self, text):
        """Wait until a command that was started prints this."""
        self._until(re.escape(text))

    def wait_down(self):
        """Wait for the guest to stop by itself, and return its console's text."""
        try:
            self._until("AGENT-READY")
        except Down:
            return self._console_text()
        raise AssertionError("the guest came up")

    def shut_down(self):
        self.start("systemctl reboot")
        self.wait_down()

    def reboot(self):
        self.shut_down()
        return self.boot()

    def cut_power(self):
        """What the guest's kernel has not flushed to its disks is lost."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self._shell.close()
            shutil.rmtree(self._sockets)
            self.process = None

    def _monitor(self, *commands):
        with self._connect("monitor") as channel:
            heard = b""
            for number, command in enumerate([*commands, None], 1):
                while heard.count(b"(qemu) ") < number:
                    heard += channel.recv(1 << 16)
                if command:
                    channel.sendall(f"{command}\n".encode())
                    time.sleep(0.2)

    def press_power_button(self):
        self._monitor("system_powerdown")

    def screen(self):
        """The text on the display, as long as that is in the firmware's VGA mode."""
        self._monitor(f'pmemsave {_VGA_TEXT} 32768 "{self.folder}/screen"')
        return (self.folder / "screen").read_bytes()[::2].decode("latin-1")

    def _console_text(self):
        return self.console.read_text(errors="replace")

    def answer(self, prompt, keys, serial=False):
        """Wait for a prompt on the display or the serial console, and press keys and Enter."""
        look = self._console_text if serial else self.screen
        deadline = time.monotonic() + _PATIENCE
        while prompt not in look():
            assert time.monotonic() < deadline and self.process.poll() is None, look()
            time.sleep(0.5)
        self._monitor(*(f"sendkey {key}" for key in (*keys, "ret")))
