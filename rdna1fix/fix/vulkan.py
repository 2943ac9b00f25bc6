"""The Vulkan route: have ollama or llama.cpp take the card without ROCm, and see that it did."""

import os
import re
import shutil
import time
from collections.abc import Mapping
from dataclasses import replace

from rdna1fix import runner
from rdna1fix.checks import Remedy
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.hardware import BC250
from rdna1fix.diagnosis.routes import VULKAN, Route, general_route
from rdna1fix.errors import NoVerdict, Refused
from rdna1fix.faults.catalogue import RDNA1_NAME
from rdna1fix.fix import service as services
from rdna1fix.fix.attempts import Attempt, Walk
from rdna1fix.frozen import frozen
from rdna1fix.probes.environment import OVERRIDE, ROCR_VISIBLE, is_override
from rdna1fix.probes.ollama import Service, probe_service
from rdna1fix.probes.software import has_vulkan_driver
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.judge import how_the_route_failed
from rdna1fix.profiles.program import Follower, Program, run_program
from rdna1fix.progress import Audience

_TOOK = "inference compute"
_SECONDS_FOR_MORE_GPUS = 1.0
_NO_VULKAN = (
    "Either this build has no Vulkan (ollama's own has it; llama.cpp takes "
    "-DGGML_VULKAN=ON), or its user may not open /dev/dri/renderD*."
)


@frozen
class VulkanPlan:
    """`probe` is the command that tells which GPU is taken, where there is no `service`."""

    route: Route
    variables: Mapping[str, str]
    unset: tuple[str, ...]
    service: Service | None
    probe: tuple[str, ...]
    obstacle: Refused | None

    @property
    def drop_in(self) -> str:
        return services.drop_in_text(self.variables, self.unset)

    @property
    def is_ollama(self) -> bool:
        return self.service is not None or self.probe[-1:] == ("serve",)

    def under(self, *argv: str, **more: str) -> list[str]:
        settings = (f"{name}={value}" for name, value in {**self.variables, **more}.items())
        return ["env", *(word for name in self.unset for word in ("-u", name)), *settings, *argv]


def _program_name(goal: Goal) -> str:
    return os.path.basename(goal.program.argv[0]) if goal.program else ""


def is_for_vulkan(diagnosis: Diagnosis, goal: Goal) -> bool:
    """The command is ollama's or llama.cpp's, or one of them is here and PyTorch is not."""
    if goal.project:
        return re.fullmatch(r"ollama|llama-[\w-]+", _program_name(goal)) is not None
    best = [route.id for route in diagnosis.routes[:1]]
    return best == [VULKAN] and diagnosis.situation.machine.stack.torch is None


def _probe(goal: Goal, env: Mapping[str, str]) -> tuple[str, ...]:
    names = [goal.program.argv[0]] if goal.program else ["ollama", "llama-server", "llama-cli"]
    cwd = goal.program.cwd if goal.program else ""
    found = (
        shutil.which(os.path.join(cwd, n) if "/" in n else n, path=env.get("PATH")) for n in names
    )
    program = next(filter(None, found), None)
    if program is None:
        return ()
    return (program, "serve" if os.path.basename(program) == "ollama" else "--list-devices")


def _obstacle(diagnosis: Diagnosis, env: Mapping[str, str], has_program: bool) -> Refused | None:
    """Vulkan needs the driver, but nothing of ROCm's."""
    machine, family = diagnosis.situation.machine, diagnosis.situation.machine.system.family
    if not diagnosis.situation.rdna1:
        return Refused("There is no RDNA1 card here to fix.", "`rdna1fix gpus` lists the GPUs.")
    if not machine.driver.loaded:
        return Refused("The amdgpu driver is not loaded.", "To see why:\n    rdna1fix diagnose")
    if machine.made_up:
        return None
    if not has_vulkan_driver(Tree(), env):
        advice = Remedy(
            "Install Mesa's, then run this again.", family.install(family.vulkan_driver)
        )
        return Refused("No Vulkan driver for AMD's cards is installed.", str(advice))
    if not has_program:
        hint = "Install one, or name it:\n    rdna1fix fix -- /path/to/llama-server -m MODEL.gguf"
        return Refused("Neither ollama nor llama.cpp was found.", hint)
    return None


def plan_vulkan(diagnosis: Diagnosis, goal: Goal, env: Mapping[str, str]) -> VulkanPlan:
    gfx = next((card.gfx for card in diagnosis.situation.rdna1), None) or ""
    is_real = not diagnosis.situation.machine.made_up
    service = (
        probe_service(Tree(), env) if is_real and _program_name(goal) in ("", "ollama") else None
    )
    probe = () if service else _probe(goal, env) if is_real else ("ollama", "serve")
    unset = {OVERRIDE, *filter(is_override, service.variables if service else env)}
    obstacle = _obstacle(diagnosis, env, bool(service or probe))
    plan = VulkanPlan(
        general_route(VULKAN, gfx),
        {ROCR_VISIBLE: "-1"},
        tuple(sorted(unset)),
        service,
        probe,
        obstacle,
    )
    ollamas = {"OLLAMA_VULKAN": "1", **({"OLLAMA_IGPU_ENABLE": "1"} if gfx == BC250 else {})}
    return replace(plan, variables={**plan.variables, **ollamas}) if plan.is_ollama else plan


def _restarted(plan: VulkanPlan, env: Mapping[str, str], user: Audience, seconds: float) -> str:
    assert plan.service is not None
    moment, deadline = time.time(), time.monotonic() + seconds
    services.add_drop_in(plan.service, plan.drop_in, env)
    user.note("Waiting for ollama to say what it took.")
    while (
        _TOOK not in services.log_since(plan.service, moment, env) and time.monotonic() < deadline
    ):
        time.sleep(1)
    time.sleep(_SECONDS_FOR_MORE_GPUS)
    return services.log_since(plan.service, moment, env)


class _UntilItSaysWhatItTook(Follower):
    def look(self, pid: int, tail: bytes) -> bool:
        return _TOOK.encode() in tail


def _probed(plan: VulkanPlan, env: Mapping[str, str], seconds: float) -> str:
    """On a port of its own, so that an ollama which runs already is left alone."""
    program = Program(tuple(plan.under(*plan.probe, OLLAMA_HOST="127.0.0.1:0")), "/", seconds)
    return run_program(program, env, None, _UntilItSaysWhatItTook()).tail


def _card_in(said: str) -> tuple[str | None, str]:
    """Vulkan's name of the card if it was taken, and what the program says that it took."""
    lines = re.findall(rf"(?m){_TOOK}.*|^ *Vulkan\d+: .*", said)
    for line in lines:
        if re.search(RDNA1_NAME, line) and re.search(r"library=[Vv]ulkan|^ *Vulkan", line):
            name = re.search(r"Vulkan\d+", line)
            return name[0] if name else "Vulkan0", _short(line)
    return None, "; ".join(map(_short, lines))


def _short(line: str) -> str:
    return " ".join(re.findall(r'library=\S+|description="[^"]*"', line)) or line.strip()


def take_vulkan(
    plan: VulkanPlan, goal: Goal, env: Mapping[str, str], user: Audience, seconds: float
) -> Walk:
    result = _try(plan, goal, env, user, seconds)
    if plan.service and result.ending != "declined":
        return replace(result, edited=(services.drop_in_path(plan.service),))
    return result


def _try(
    plan: VulkanPlan, goal: Goal, env: Mapping[str, str], user: Audience, seconds: float
) -> Walk:
    attempt = Attempt(VULKAN, VULKAN, plan.route.title, "declined")
    if not user.ask("Write it, and restart ollama?" if plan.service else "Try it?"):
        return Walk("declined", (attempt,))
    said = _restarted(plan, env, user, seconds) if plan.service else _probed(plan, env, seconds)
    device, took = _card_in(said)
    name = "ollama" if plan.is_ollama else "llama.cpp"
    if device is None:
        last = said.strip().rpartition("\n")[2][:200] or "nothing"
        detail = f"{name} did not take the card: it says {took or last}. {_NO_VULKAN}"
        return Walk("nothing-works", (replace(attempt, outcome="failed", detail=detail),))
    attempt = replace(attempt, outcome="passed", detail=f"{name} took the card: {took}.")
    if plan.service:
        start = list(goal.program.argv) if goal.program else ["ollama", "run", "MODEL"]
    elif plan.is_ollama:
        return Walk("fixed", (attempt,), start=runner.pasteable(plan.under(*plan.probe)))
    else:
        argv = (
            goal.program.argv if goal.program else (plan.probe[0], "-m", "MODEL.gguf", "-ngl", "99")
        )
        start = plan.under(*argv, LLAMA_ARG_DEVICE=device)
    try:
        run = goal.program and run_program(replace(goal.program, argv=tuple(start)), env, user)
        how = how_the_route_failed(run, user) if run else ""
    except NoVerdict as error:
        return Walk("stopped", (attempt,), stop=error)
    if how:
        attempt = replace(attempt, outcome="failed", detail=f"{attempt.detail} {how}")
        return Walk("nothing-works", (attempt,))
    return Walk("fixed", (attempt,), start=runner.pasteable(start))
