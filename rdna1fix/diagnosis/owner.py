"""Work out which program the owner runs, and on which operating system."""

from typing import cast, get_args

from rdna1fix.faults.clues import PLATFORM, PROGRAM
from rdna1fix.probes.facts import Platform
from rdna1fix.probes.machine import Machine
from rdna1fix.probes.programs import KnownProgram, main_program


def _signs(machine: Machine, kind: str) -> list[str]:
    return [event.text for event in machine.log_events if event.kind == kind]


def program_of(machine: Machine) -> KnownProgram | None:
    """Return the program that the logs, the post, the process or the folder show, or None."""
    named = machine.report.programs if machine.report else machine.environment.programs
    return main_program(_signs(machine, PROGRAM), named)


def platform_of(machine: Machine) -> Platform | None:
    """Return the operating system on which the program failed, or None if a post does not say.

    In a post, a form's field counts most, then the first output, then the writer's words.
    """
    known = (name for name in _signs(machine, PLATFORM) if name in get_args(Platform))
    printed = cast(list[Platform], list(known))
    report = machine.report
    if machine.system.wsl or "wsl" in printed or (report and "wsl" in report.spoken_platforms):
        return "wsl"
    if report is None:  # a Linux machine, though its user may have a log from elsewhere
        if printed and "linux" not in printed:
            return printed[0]
        return "linux"
    if report.stated_platform:
        return report.stated_platform
    if printed:
        return printed[0]
    if len(report.spoken_platforms) == 1:
        return report.spoken_platforms[0]
    if machine.system.kernel or report.has_rocminfo:
        return "linux"
    return None
