"""Check every guard and work out what an install would do, before anything is changed."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from pathlib import Path

from rdna1fix import debug
from rdna1fix.builder.recipe import RECIPE, RECIPE_FILE
from rdna1fix.checks import Check
from rdna1fix.diagnosis import queues
from rdna1fix.diagnosis.patch_status import patch_status
from rdna1fix.diagnosis.situation import Situation, assess
from rdna1fix.frozen import frozen
from rdna1fix.identity import QUEUE_SIZES, SYSTEM_PATH, VERSION
from rdna1fix.install import boot_guards, bootfiles, dkms, guards, journal, paths, permits, tester
from rdna1fix.install.baseline import known_baseline
from rdna1fix.install.host import Host, probe_early_boot, probe_host, probe_images
from rdna1fix.install.records import INSTALLATION, Baseline, Installation, Tester
from rdna1fix.install.undo import finish_interrupted, traces
from rdna1fix.kernel import plan as build
from rdna1fix.kernel.request import Request
from rdna1fix.probes.collect import collect_hardware
from rdna1fix.probes.settings.variables import find_python
from rdna1fix.probes.software.rocm_libraries import fingerprint
from rdna1fix.probes.software.stack import probe_rocm_stack
from rdna1fix.probes.system.install_records import probe_install, read_record
from rdna1fix.probes.system.kernel_modules import probe_modules
from rdna1fix.probes.tree import Tree
from rdna1fix.progress import Progress, silent
from rdna1fix.smoke.workers import missing_libraries

_BYTES_AS_TEXT = "latin-1"
_IN_EFFECT = ("awaiting-reboot", "on-trial", "kept", "resting")


@frozen
class InstallOptions:
    """How the patch is to be verified. What is not given stays as an earlier install has it."""

    python: str | None = None
    user: str | None = None
    variables: Mapping[str, str] = field(default_factory=dict)
    need: str | None = None
    timeout: float | None = None
    baseline: bool | None = None
    """Whether to test the stock driver first; None asks."""
    rocm: str = ""
    """A folder of ROCm libraries to test in place of PyTorch."""


@frozen
class InstallPlan:
    """An install that has been checked. It holds the lock, and is valid inside its `with` block."""

    request: Request
    build: build.BuildPlan
    situation: Situation
    guards: tuple[Check, ...]
    installation: Installation | None
    """The record that will be stored. It is None if there is no Python to test with."""
    previous: Installation | None
    python: str | None
    """The system's Python, for the scripts that we leave."""
    recovered: bool
    """An interrupted change was undone first."""
    intact: bool
    """This kernel's modules are unchanged since its trial was granted."""
    has_traces: bool
    """Files of an earlier install are on the system."""
    current: bool
    """The installed scripts are those of this release."""

    @property
    def refused(self) -> bool:
        """Return whether a guard has refused the install."""
        return any(guard.ok is False for guard in self.guards)

    @property
    def baseline(self) -> Baseline | None:
        """Return the known result of the test on the stock driver, or None."""
        return self.installation.baseline if self.installation else None

    @property
    def extends(self) -> bool:
        """Return whether the same patches are installed, so other kernels keep their modules."""
        if self.installation is None or self.previous is None:
            return False
        return self.installation.recipe == self.previous.recipe

    @property
    def replaces(self) -> bool:
        """Return whether another install, or what is left of one, is removed first."""
        return self.has_traces and not self.extends

    @property
    def in_effect(self) -> bool:
        """Return whether exactly this module is already installed, with the same test."""
        if self.installation is None or self.previous is None:
            return False
        if not self.extends or self.installation.tester != self.previous.tester:
            return False
        state = self.situation.machine.modules
        now = patch_status(state.install, True, state.ours_running, self.request.kernel)
        return now.phase in _IN_EFFECT and self.intact


def _choose_tester(options: InstallOptions, previous: Installation | None) -> Tester | None:
    """Choose the user, Python and variables for the test. Return None if there is no Python."""
    earlier = previous.tester if previous else Tester("", "")
    chosen = replace(
        earlier, need=options.need or earlier.need, timeout=options.timeout or earlier.timeout
    )
    if previous and not (options.python or options.user or options.variables or options.rocm):
        return chosen
    env = tester.callers_environment()
    rocm = options.rocm
    if not rocm and not options.python:
        rocm = earlier.rocm
    python = find_python(options.python, env)
    if rocm and not options.python:  # The ROCm test needs no package, so the system's will do.
        python = find_python(None, {"PATH": SYSTEM_PATH}) or python
    user = tester.entry_of(options.user or tester.likely_user(python)).pw_name
    if not python:
        return None
    variables = tester.variables_of(env) | dict(options.variables)
    return Tester(user, python, variables, chosen.need, chosen.timeout, rocm=rocm)


def _inherit(request: Request, previous: Installation | None, folder: Path) -> Request:
    """Fill in a request with the patches and options of the earlier install.

    So `install` with no options repairs a kernel and loses nothing. The user's stored patches are
    written to `folder`.
    """
    if not previous:
        return request
    kept = []
    for number, (name, content) in enumerate(previous.patches.items()):
        path = folder / str(number) / Path(name).name
        path.parent.mkdir()
        path.write_bytes(content.encode(_BYTES_AS_TEXT, "replace"))
        kept.append(path)
    ids = tuple(dict.fromkeys((*previous.device_ids, *request.device_ids)))
    patches = request.patches or tuple(kept)
    only = request.only or previous.series
    for package in dkms.our_packages():
        if recipe := read_record(Tree(), str(package / RECIPE_FILE), RECIPE):
            strategy = request.strategy or recipe.strategy
            may_not_relink = request.debug_info or request.patches
            if not request.strategy and strategy == "relink" and may_not_relink:
                strategy = "auto"  # A relink would fail only after the earlier install is gone.
            debug_info = request.debug_info or (recipe.debug_info and strategy != "relink")
            request = replace(request, strategy=strategy, debug_info=debug_info)
    return replace(request, patches=patches, device_ids=ids, only=only)


def _installation(
    built: build.BuildPlan, who: Tester, situation: Situation, previous: Installation | None
) -> Installation:
    """Return the record that this install will store."""
    request = built.request
    series = tuple(patch.name for patch in built.recipe.patches if patch.edits)
    patches = {
        f"{number}/{path.name}": path.read_bytes().decode(_BYTES_AS_TEXT)
        for number, path in enumerate(request.patches)
    }
    parts: list[object] = [VERSION, built.recipe.strategy, request.debug_info, request.device_ids]
    parts += patches.values()
    if series != Installation.series:  # The first release's digests did not include its one patch.
        parts.append(series)
    recipe = hashlib.sha256(ascii(tuple(parts)).encode()).hexdigest()
    if cards := situation.rdna1:
        card = next((card for card in cards if card.hip_index is not None), cards[0])
        who = replace(who, slot=card.pci_slot, index=card.hip_index)
    baseline = known_baseline(who, previous)
    return Installation(who, recipe, request.device_ids, patches, baseline, series=series)


def _with_refused_runtime(who: Tester, situation: Situation) -> Tester:
    """Note whether the stock driver would refuse the queues of the ROCm that will be tested."""
    release = probe_rocm_stack(Tree(), who.rocm, who.python).runtime_version
    is_affected = release is not None and queues.is_affected(release)
    is_refused = is_affected and any(queues.refusal(situation, card) for card in situation.rdna1)
    return replace(who, refused_runtime=fingerprint(who.rocm) if is_refused else "")


def _software_guard(who: Tester | None, request: Request) -> Check:
    """Check that there is a PyTorch or a ROCm to run the test with."""
    if who is None:
        return guards.pytorch(None, None)
    if who.rocm:
        has_queue_patch = not request.only or QUEUE_SIZES in request.only
        return guards.rocm(who, missing_libraries(who.rocm), has_queue_patch)
    return guards.pytorch(who, tester.find_torch(who))


def _situation(who: Tester | None) -> Situation:
    machine = collect_hardware(env=who.variables if who else None)
    return assess(replace(machine, modules=probe_modules(Tree(), machine.system)))


def _basic_guards(situation: Situation, host: Host, as_root: str) -> list[Check]:
    """Check that this machine and this user can install at all."""
    return [
        guards.card(situation),
        guards.root(host, as_root),
        guards.platform(host, situation.machine.system),
    ]


def _system_guards(
    request: Request, situation: Situation, host: Host, who: Tester | None
) -> list[Check]:
    """Check the parts of the system that the install, the next boot and the test rely on."""
    system, state = situation.machine.system, situation.machine.modules
    kernel = request.kernel
    target = state.kernel(kernel)
    images = probe_images(target)
    early_boot = probe_early_boot(Tree(), kernel)
    return [
        guards.python(host, system.family),
        guards.healthy_dkms(host, state, system.family, kernel),
        guards.stock_module(host, kernel),
        guards.modprobe(host, situation.machine.driver),
        boot_guards.boot_space(target, images, system.family),
        boot_guards.secure_boot(host, state.secure_boot, system.family),
        boot_guards.luks_prompt(early_boot),
        boot_guards.newest_kernel(state.kernels, kernel, system.kernel),
        _software_guard(who, request),
        guards.no_other_run(host, state.install),
    ]


def _lock(stack: contextlib.ExitStack) -> bool:
    """Take the lock until the stack closes. Return False if another run has it."""
    with debug.ignoring(journal.Busy):
        stack.enter_context(journal.locked())
        return True
    return False


def _previous() -> Installation | None:
    """Return the record of the existing install, unless that install is about to be undone."""
    unfinished = probe_install(Tree()).journal
    if unfinished and not unfinished.kernel:
        return None
    return read_record(Tree(), str(paths.SETUP), INSTALLATION)


@contextlib.contextmanager
def plan_install(
    request: Request,
    options: InstallOptions,
    *,
    as_root: str,
    dry_run: bool = False,
    progress: Progress = silent,
) -> Iterator[InstallPlan]:
    """Check all the guards, and yield the plan.

    `as_root` is the command to advise if the caller is not root. Unless this is a dry run, an
    earlier change that was cut short is undone first.
    """
    with contextlib.ExitStack() as stack:
        have_lock = False
        if not dry_run and os.geteuid() == 0:
            have_lock = _lock(stack)
        previous = _previous()
        who = _choose_tester(options, previous)
        recovered = False
        if have_lock:
            recovered = finish_interrupted(progress)

        situation = _situation(who)
        host = probe_host(request.kernel, have_lock)
        if who and who.rocm:
            who = _with_refused_runtime(who, situation)
        basic_guards = _basic_guards(situation, host, as_root)
        system_guards = _system_guards(request, situation, host, who)
        is_refused = any(guard.ok is False for guard in basic_guards + system_guards)
        going_ahead = have_lock and not is_refused

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rdna1fix-")))
        request = _inherit(request, previous, folder)
        if going_ahead:
            request = replace(request, cache=paths.CACHE)
        built = stack.enter_context(
            build.prepare(request, progress=progress, dry_run=not going_ahead)
        )
        headers, *other_conditions = built.conditions
        build_guards = [guards.safe_headers(host, headers), *other_conditions]
        yield InstallPlan(
            request=request,
            build=built,
            situation=situation,
            guards=tuple(basic_guards + build_guards + system_guards),
            installation=_installation(built, who, situation, previous) if who else None,
            previous=previous,
            python=host.python,
            recovered=recovered,
            intact=permits.is_intact(request.kernel),
            has_traces=bool(set(traces()) - {paths.CACHE, paths.BASELINE}),
            current=bootfiles.is_current(host.python or ""),
        )
