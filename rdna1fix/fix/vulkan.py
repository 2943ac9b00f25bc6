"""Make ollama or llama.cpp use the card by Vulkan, without ROCm, and judge the result."""

import os
import re
import shutil
import time
from collections.abc import Mapping
from dataclasses import replace

from rdna1fix import runner
from rdna1fix.checks import Remedy
from rdna1fix.diagnosis.cards import Card
from rdna1fix.diagnosis.engine import Diagnosis
from rdna1fix.diagnosis.hardware import BC250
from rdna1fix.diagnosis.routes import VULKAN, Route, general_route
from rdna1fix.errors import NoVerdict, Refused
from rdna1fix.faults.catalogue import RDNA1_NAME
from rdna1fix.fix import service as services
from rdna1fix.fix.attempts import Attempt, FixResult
from rdna1fix.frozen import frozen
from rdna1fix.llm.commands import is_llama_cpp, is_ollama, is_single_program, ollama_model
from rdna1fix.llm.engine import NoModel
from rdna1fix.llm.results import LlmComparison
from rdna1fix.llm.workflow import Bench, check_llama_cpp, check_own_ollama, check_running_ollama
from rdna1fix.probes.settings.variables import OVERRIDE, ROCR_VISIBLE, is_override
from rdna1fix.probes.software.installations import has_vulkan_driver
from rdna1fix.probes.software.ollama import Service, probe_service
from rdna1fix.probes.tree import Tree
from rdna1fix.profiles.goal import Goal
from rdna1fix.profiles.judge import how_the_route_failed
from rdna1fix.profiles.program import Follower, Program, run_program
from rdna1fix.progress import WatchingUser

#: If it names any other library, ollama does not look for Vulkan.
OLLAMA_LIBRARY = "OLLAMA_LLM_LIBRARY"

_TOOK = "inference compute"
_PROGRAMS = ("ollama", "llama-server", "llama-cli", "llama")
_SECONDS_FOR_MORE_GPUS = 1.0
_RESTART = "Write it, and restart ollama? That unloads the models that it has in memory."
_NO_VULKAN = (
    "Either this build has no Vulkan (ollama's own has it; llama.cpp takes "
    "-DGGML_VULKAN=ON), or its user may not open /dev/dri/renderD*."
)


@frozen
class VulkanPlan:
    """The variables that move a program to Vulkan, and where they are set.

    Without a `service`, `probe` is the command that tells which GPU the program uses.
    """

    route: Route
    variables: Mapping[str, str]
    unset: tuple[str, ...]
    service: Service | None
    probe: tuple[str, ...]
    obstacle: Refused | None
    cards: tuple[Card, ...]

    @property
    def drop_in(self) -> str:
        """Return the text of the drop-in for ollama's service."""
        return services.drop_in_text(self.variables, self.unset)

    @property
    def is_ollama(self) -> bool:
        """Return whether the program is ollama. Otherwise it is llama.cpp."""
        return self.service is not None or self.probe[-1:] == ("serve",)

    def under(self, *argv: str, **more: str) -> list[str]:
        """Return the command that runs `argv` with the plan's variables, and with `more`."""
        command = ["env"]
        for name in self.unset:
            command += ["-u", name]
        command += [f"{name}={value}" for name, value in {**self.variables, **more}.items()]
        return [*command, *argv]


@frozen
class VulkanResult:
    """How the route ended, and the comparison with the CPU if there was one."""

    walk: FixResult
    comparison: LlmComparison | None = None


def _program_name(goal: Goal) -> str:
    if not goal.program:
        return ""
    return os.path.basename(goal.program.argv[0])


def is_for_vulkan(diagnosis: Diagnosis, goal: Goal) -> bool:
    """Return whether to take the Vulkan route when the owner has named no route.

    That is so if the command is ollama's or llama.cpp's, or if one of them is installed and PyTorch
    is not.
    """
    if goal.project:
        argv = goal.program.argv if goal.program else ()
        return is_ollama(argv) or is_llama_cpp(argv)
    best = [route.id for route in diagnosis.routes[:1]]
    return best == [VULKAN] and diagnosis.situation.machine.stack.torch is None


def _probe(goal: Goal, env: Mapping[str, str]) -> tuple[str, ...]:
    """Return the command that makes the program say which GPUs it can use."""
    if goal.program:
        name = goal.program.argv[0]
        names = [os.path.join(goal.program.cwd, name) if "/" in name else name]
    else:
        names = list(_PROGRAMS)
    found = (shutil.which(name, path=env.get("PATH")) for name in names)
    program = next(filter(None, found), None)
    if program is None:
        return ()
    if is_single_program(program):
        return (program, "serve", "--list-devices")
    if is_ollama([program]):
        return (program, "serve")
    return (program, "--list-devices")


def why_no_vulkan(diagnosis: Diagnosis) -> Refused | None:
    """Say why the card cannot be used by Vulkan. That needs the driver, but nothing of ROCm's."""
    if not diagnosis.situation.rdna1:
        return Refused("There is no RDNA1 card here to fix.", "`rdna1fix gpus` lists the GPUs.")
    if not diagnosis.situation.machine.driver.loaded:
        return Refused("The amdgpu driver is not loaded.", "To see why:\n    rdna1fix diagnose")
    return None


def ollamas_variables(gfx: str) -> dict[str, str]:
    """Return the variables that make ollama take this card by Vulkan."""
    if gfx == BC250:
        return {"OLLAMA_VULKAN": "1", "OLLAMA_IGPU_ENABLE": "1"}
    return {"OLLAMA_VULKAN": "1"}


def _obstacle(diagnosis: Diagnosis, env: Mapping[str, str], has_program: bool) -> Refused | None:
    machine, family = diagnosis.situation.machine, diagnosis.situation.machine.system.family
    if obstacle := why_no_vulkan(diagnosis):
        return obstacle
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
    """Plan the Vulkan route for ollama's service, or else for a program that is found."""
    gfx = next((card.gfx for card in diagnosis.situation.rdna1), None) or ""
    service = None
    probe: tuple[str, ...] = ()
    if diagnosis.situation.machine.made_up:
        probe = ("ollama", "serve")
    else:
        if _program_name(goal) in ("", "ollama"):
            service = probe_service(Tree(), env)
        if service is None:
            probe = _probe(goal, env)
    unset = {OVERRIDE, *filter(is_override, service.variables if service else env)}
    obstacle = _obstacle(diagnosis, env, bool(service or probe))
    plan = VulkanPlan(
        general_route(VULKAN, gfx),
        {ROCR_VISIBLE: "-1"},
        tuple(sorted(unset)),
        service,
        probe,
        obstacle,
        tuple(diagnosis.situation.rdna1),
    )
    if not plan.is_ollama:
        return plan
    if service or OLLAMA_LIBRARY in env:
        plan = replace(plan, unset=(*plan.unset, OLLAMA_LIBRARY))
    return replace(plan, variables={**plan.variables, **ollamas_variables(gfx)})


def _restarted(plan: VulkanPlan, env: Mapping[str, str], user: WatchingUser, seconds: float) -> str:
    """Add the drop-in, which restarts ollama, and return what it then logs about its GPUs."""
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
    """Run the probe, and return its last output.

    It gets a port of its own, so an ollama that is already running is left alone.
    """
    program = Program(tuple(plan.under(*plan.probe, OLLAMA_HOST="127.0.0.1:0")), "/", seconds)
    return run_program(program, env, None, _UntilItSaysWhatItTook()).tail


def _card_in(said: str) -> tuple[str | None, str]:
    """Return Vulkan's name for the card if the program took it, and what it says it took."""
    lines = re.findall(rf"(?m){_TOOK}.*|^ *Vulkan\d+: .*", said)
    for line in lines:
        if re.search(RDNA1_NAME, line) and re.search(r"library=[Vv]ulkan|^ *Vulkan", line):
            name = re.search(r"Vulkan\d+", line)
            if name:
                return name[0], _short(line)
            return "Vulkan0", _short(line)
    return None, "; ".join(map(_short, lines))


def _short(line: str) -> str:
    return " ".join(re.findall(r'library=\S+|description="[^"]*"', line)) or line.strip()


def _start_line(plan: VulkanPlan, goal: Goal) -> list[str]:
    """Return the command that starts the program on the card from now on."""
    if plan.service:
        return list(goal.program.argv if goal.program else ("ollama", "run", "MODEL"))
    if plan.is_ollama:
        return plan.under(*plan.probe)
    if goal.program:
        return plan.under(*goal.program.argv)
    return plan.under(*plan.probe[:-1], "-m", "MODEL.gguf", "-ngl", "99")


def _compare(
    plan: VulkanPlan, program: Program, env: Mapping[str, str], user: WatchingUser, seconds: float
) -> LlmComparison | None:
    """Compare the command's model with the CPU. The result is None if that cannot be done."""
    changed = {name: env[name] for name in env if name not in plan.unset} | dict(plan.variables)
    bench, model = Bench(plan.cards, changed, seconds, user), ollama_model(program.argv)
    try:
        if not plan.is_ollama:
            comparison = check_llama_cpp(program.argv, program.cwd, bench)
        elif not model:
            return None
        elif plan.service:
            comparison = check_running_ollama(model, bench)
        else:
            comparison = check_own_ollama(plan.probe[0], model, bench)
    except NoModel as error:
        user.note(f"The card cannot be compared with the CPU. {error.message}")
        return None
    if comparison.status == "program-failed":
        user.note(f"{comparison.verdict} {comparison.reason}")
        return None
    return comparison


def _failed(attempt: Attempt, why: str) -> FixResult:
    detail = f"{attempt.detail} {why}".strip()
    return FixResult("nothing-works", (replace(attempt, outcome="failed", detail=detail),))


def _by_comparison(attempt: Attempt, comparison: LlmComparison, start: str) -> FixResult:
    """Let the comparison decide the route."""
    if comparison.status == "pass":
        attempt = replace(attempt, detail=f"{attempt.detail} {comparison.verdict}")
        return FixResult("fixed", (attempt,), start=start)
    if comparison.status == "inconclusive":
        raise NoVerdict(comparison.verdict, comparison.reason)
    return _failed(attempt, comparison.verdict)


def _judge(
    plan: VulkanPlan,
    attempt: Attempt,
    goal: Goal,
    env: Mapping[str, str],
    user: WatchingUser,
    seconds: float,
) -> VulkanResult:
    """Judge a program that has taken the card: by its model if it has one, or else by a run."""
    argv, comparison = _start_line(plan, goal), None
    start = runner.pasteable(argv)
    try:
        if goal.program:
            comparison = _compare(plan, goal.program, env, user, seconds)
        if comparison:
            return VulkanResult(_by_comparison(attempt, comparison, start), comparison)
        if goal.program and (plan.service or not plan.is_ollama):
            run = run_program(replace(goal.program, argv=tuple(argv)), env, user)
            if how := how_the_route_failed(run, user):
                return VulkanResult(_failed(attempt, how))
    except Refused as error:
        stop = NoVerdict(error.message, error.hint)
        return VulkanResult(FixResult("stopped", (attempt,), stop=stop, start=start), comparison)
    return VulkanResult(FixResult("fixed", (attempt,), start=start))


def take_vulkan(
    plan: VulkanPlan, goal: Goal, env: Mapping[str, str], user: WatchingUser, seconds: float
) -> VulkanResult:
    """Ask, move the program to Vulkan, see that it takes the card, and judge it."""
    attempt = Attempt(VULKAN, VULKAN, plan.route.title, "declined")
    if not user.ask(_RESTART if plan.service else "Try it?"):
        return VulkanResult(FixResult("declined", (attempt,)))
    said = _restarted(plan, env, user, seconds) if plan.service else _probed(plan, env, seconds)
    device, took = _card_in(said)
    name = "ollama" if plan.is_ollama else "llama.cpp"
    if device is None:
        last = said.strip().rpartition("\n")[2][:200] or "nothing"
        why = f"{name} did not take the card: it says {took or last}. {_NO_VULKAN}"
        result = VulkanResult(_failed(attempt, why))
    else:
        if not plan.is_ollama:
            plan = replace(plan, variables={**plan.variables, "LLAMA_ARG_DEVICE": device})
        attempt = replace(attempt, outcome="passed", detail=f"{name} took the card: {took}.")
        result = _judge(plan, attempt, goal, env, user, seconds)
    if not plan.service:
        return result
    return replace(result, walk=replace(result.walk, edited=(services.drop_in_path(plan.service),)))
