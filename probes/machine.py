"""Define `Machine`, which holds the facts of all the probes."""

from dataclasses import field

from rdna1fix.faults import LogEvent
from rdna1fix.frozen import frozen
from rdna1fix.probes.facts import DeviceNode, Driver, Environment, PastedReport, PciDevice, System
from rdna1fix.probes.hardware.kfd import KfdNode
from rdna1fix.probes.logs.past_tests import Freeze
from rdna1fix.probes.software.apps import Project
from rdna1fix.probes.software.ollama import Service
from rdna1fix.probes.software.stack import Stack
from rdna1fix.probes.system.kernel_modules import ModuleState
from rdna1fix.probes.tree import Gap


@frozen
class Machine:
    """Everything that we know of one machine. A snapshot is this record, stored as JSON."""

    system: System = field(default_factory=System)
    driver: Driver = field(default_factory=Driver)
    pci: tuple[PciDevice, ...] = ()
    nodes: tuple[KfdNode, ...] = ()
    devices: tuple[DeviceNode, ...] = ()
    environment: Environment = field(default_factory=Environment)
    stack: Stack = field(default_factory=Stack)
    log_events: tuple[LogEvent, ...] = ()
    modules: ModuleState = field(default_factory=ModuleState)
    freezes: tuple[Freeze, ...] = ()
    gaps: tuple[Gap, ...] = ()
    """What could not be read."""
    made_up: bool = False
    """One of the bundled examples."""
    logs: int = 0
    """How many of the user's logs were read."""
    ollama: Service | None = None
    project: Project | None = field(default=None, metadata={"stored": False})
    report: PastedReport | None = field(default=None, metadata={"stored": False})
    """Set if all that is known is a pasted text. Its driver is then only taken to be loaded."""
