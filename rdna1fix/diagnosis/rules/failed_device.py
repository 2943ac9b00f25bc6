"""Check whether a program that had two GPUs failed on the integrated one."""

from collections.abc import Iterator

from rdna1fix.diagnosis import hardware, listed_devices
from rdna1fix.diagnosis.finding import Evidence, Finding
from rdna1fix.diagnosis.situation import Situation
from rdna1fix.probes.settings.variables import HIP_VISIBLE


def igpu_failed(situation: Situation) -> Iterator[Finding]:
    """Report a log in which the GPU that failed is the integrated one."""
    for events in listed_devices.by_log(situation.machine.log_events):
        listed, failed = listed_devices.listed(events), listed_devices.failed(events)
        cards = [str(n) for n, line in listed.items() if not hardware.is_integrated(line.gfx)]
        if failed is not None and cards and hardware.is_integrated(listed[failed].gfx):
            line, setting = listed[failed], f"{HIP_VISIBLE}={','.join(cards)}"
            yield Finding(
                "igpu-visible",
                f"Device {failed}, the integrated GPU, is the one that failed, not the card.",
                (Evidence(f"{line.source}:{line.line}", line.text),),
                f"Hide the integrated GPU from the program with {setting}.",
                (f"export {setting}",),
                routes_help=False,
            )
