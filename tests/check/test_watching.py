"""Faults that come late, now and then, or in unusual places; and healthy programs that are odd."""

import pytest

from tests.check.conftest import bad
from tests.lab.parts import REPO

pytestmark = pytest.mark.real

#: `faulty(name, spoil)` has `spoil(result, *args)` change each float32 result of an operator.
FAULTY = """
import torch
from torch.nn import functional as F
library = torch.library.Library("aten", "IMPL")

def faulty(name, spoil):
    operator = getattr(torch.ops.aten, name).default
    real = torch.library.get_kernel(operator, "CPU")

    def kernel(keys, x, *args, **options):
        result = real.call_boxed(keys, x, *args, **options)
        if x.dtype == torch.float32:
            spoil(result, x)
        return result

    library.impl(operator, kernel, "CPU", with_keyset=True)
"""


def test_faults_that_the_first_call_does_not_show(project):
    program = project.write(
        """
        faulty("gelu", lambda y, x: step >= 10 and y.mul_(1.25))
        faulty("tanh", lambda y, x: x.data_ptr() % 16 and y.mul_(1.25))
        faulty("sigmoid", lambda y, x: x[0].zero_())
        large = torch.randn(200_001)
        faulty("bernoulli", lambda y, x: y.fill_(torch.nan))
        torch.rand(9).bernoulli()
        for step in range(40):
            F.gelu(torch.randn(99)), large[step % 2 :][:200_000].tanh(), torch.randn(99).sigmoid()
        """,
        start=FAULTY,
    )
    report = project.check(program, code=1)
    names = ["aten.gelu", "aten.tanh", "aten.sigmoid", "aten.bernoulli"]
    assert bad(report) == dict.fromkeys(names, "wrong")
    assert "it changed its input `self`" in [call["detail"] for call in report["operators"]]


def test_a_fault_in_one_call_of_ten_is_found(project):
    """It is missed in one run of a million. The benchmark has the case of one call in twenty."""
    program = project.write(
        """
        faulty("gelu", lambda y, x: step > 100 and step % 10 == 0 and y.mul_(1.25))
        x = torch.randn(64)
        for step in range(1200):
            F.gelu(x)
        """,
        start=FAULTY,
    )
    assert bad(project.check(program, code=1)) == {"aten.gelu": "wrong"}


def test_a_new_nan_is_compared_at_once_and_a_healthy_one_is_no_fault(project):
    program = project.write(
        """
        for name in ("gelu", "relu_"):
            faulty(name, lambda y, x: step == 290 and y[7].fill_(torch.nan))
        x = torch.randn(300_000)
        for step in range(300):
            F.gelu(x), (x + 1).relu_(), x.masked_fill(x > step / 9, -torch.inf)
            (x * (torch.inf if step == 280 else 1)).sin()
        """,
        start=FAULTY,
    )
    report = project.check(program, code=1)
    assert bad(report) == {"aten.gelu": "wrong", "aten.relu_": "wrong"}
    sine = next(call for call in report["operators"] if call["name"] == "aten.sin")
    assert sine["large"] and sine["times"] == 300 and 1 < sine["compared"] < 250
    assert "large calls (100,000 elements or more)" in report["verdict"]


@pytest.mark.parametrize(
    ("option", "name"),
    [("foreach", "aten._foreach_addcdiv_.ScalarList"), ("fused", "aten._fused_adamw_")],
)
def test_an_optimizers_step(project, option, name):
    program = project.write(
        f"""
        model = torch.nn.Linear(8, 8)
        model(torch.randn(4, 8)).square().sum().backward()
        torch.optim.AdamW(model.parameters(), {option}=True).step()
        """
    )
    assert bad(project.check(program, plant=f"{name} percent float32", code=1)) == {name: "wrong"}


def test_subclasses_and_a_program_that_restarts_itself(project):
    program = project.write(
        """
        import os, sys
        from torch.testing._internal.two_tensor import TwoTensor
        class Image(torch.Tensor):
            shape = property(lambda self: 1 / 0)
        x = torch.linspace(-2, 2, 64).sin()
        if len(sys.argv) == 1:
            os.execv(sys.executable, [sys.executable, __file__, "again"])
        assert type(x.as_subclass(Image).tanh()) is Image
        assert type(TwoTensor(x, x).cos()) is TwoTensor
        """
    )
    report = project.check(program, plant="aten.tanh one float32;aten.cos one float32", code=1)
    assert bad(report) == {"aten.tanh": "wrong", "aten.cos": "wrong"}
    assert report["program"]["exit"] == 0 and "TwoTensor" in report["notes"][0]


def test_a_call_that_is_left_out_is_named_beside_one_that_passed(project):
    program = project.write("torch.ones(2).sum(); torch.ones(1).expand(1 << 28).sum()")
    said = project.cli("check", "--device=cpu", "--", project.python, *program).stdout
    assert "Not compared, as it is too large to compare, and cannot be split: sum." in said
    assert "Compared with the CPU: 3 of 4 distinct calls." in said


def test_odd_but_healthy_programs_run_and_pass(project):
    program = project.write(
        """
        import numpy, threading
        for kind in ("uint16", "uint32", "uint64"):
            torch.from_numpy(numpy.arange(6, dtype=kind)).float()
        x = torch.linspace(0, 1, 64).view(1, 1, 8, 8)
        convolution = torch.nn.Conv2d(1, 1, 3)
        assert torch.equal(torch.jit.trace(convolution, x)(x + 1), convolution(x + 1))
        torch.nn.LazyLinear(2).half()(x.half())
        lengths = torch.tensor([8]), torch.tensor([2])
        F.ctc_loss(x.view(8, 1, 8).log_softmax(-1), torch.tensor([[1, 2]]), *lengths)
        torch._foreach_add_([own := torch.ones(2)], 1)
        assert own._version == 1
        import gc, weakref
        gc.disable()
        for size in (7, 3_000_000):  # nothing of ours may keep a tensor alive
            assert weakref.ref(torch.randn(size).exp())() is None
        x.to_sparse() * 2
        from torch.fx.experimental.proxy_tensor import make_fx
        assert make_fx(lambda x: x.sin())(x).code.count("torch.ops") == 1
        q, mask = torch.randn(1, 2, 6, 8, requires_grad=True), torch.full((6, 6), torch.finfo().min).triu()
        F.scaled_dot_product_attention(q, q, q, mask).square().sum().backward()

        import signal
        def time_out(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, time_out)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            for size in range(1000, 1500):
                torch.ones(size, 999).erf()
        except TimeoutError:
            print("timed out")

        half = torch.linspace(0, 1, 4).half()
        for refused in (
            lambda: half.masked_fill(half > 0.5, -1e9),
            lambda: torch.full([2], 1e9, dtype=half.dtype),
            lambda: half[1:].add_(half[:-1]),
            lambda: half.index_put_([torch.tensor([0])], torch.ones(1)),
        ):
            try:
                refused()
            except RuntimeError:
                print("refused")

        shared = torch.ones(50_000)
        other = threading.Thread(target=lambda: [shared.add_(1) for _ in range(100)])
        other.start()
        while other.is_alive():
            shared.sqrt()
        """
    )
    report = project.check(program, code=0)
    assert report["said"].count("refused\n") == 4 and report["scripts"] == {}
    assert "timed out" in report["said"]
    reasons = {call["detail"] for call in report["operators"]}
    assert {"any GPU would refuse it", "its tensors are sparse, quantized or nested"} <= reasons


def test_an_overflow_of_fp16_gets_the_fp32_detour_and_no_bug_report(project):
    program = project.write(
        "x = torch.tensor([1, -9.0]).half(); print(F.soft_margin_loss(x, x.abs()))"
    )
    done = project.cli("check", "--device=cpu", "--", project.python, *program)
    said = " ".join(done.stdout.split())
    assert done.returncode == 0 and "fp16 itself overflows in aten.soft_margin_loss" in said
    assert "fp32 detour" in said and "bug report" not in said
    report = project.check(program, "--repair", "--yes", code=0)
    assert report["detours"] == [{"operator": "aten.soft_margin_loss", "by": "fp32"}]
    assert "tensor(40.6" in report["said"] and report["scripts"] == {}


def test_an_error_in_our_own_code_is_our_bug_and_no_pass(project, home):
    program = project.write(
        """
        from rdna1fix_inside import checker
        torch.ones(3).sin()
        checker.compare = lambda *_: [].pop()
        print("got", torch.zeros(1).cos().item())
        """
    )
    report = project.check(program, code=3, has_bug=True)
    assert "got 1.0" in report["said"] and not report["passed"] and not bad(report)
    assert "rdna1fix has a bug" in report["verdict"]
    assert "IndexError" in (home / ".local/state/rdna1fix/check/rdna1fix-bug.txt").read_text()


def test_a_fault_in_what_we_use_ourselves_is_not_blamed_on_the_programs_operator(project):
    program = [REPO / "tests/lab/now_and_then.py", "cpu", "0", "200000", "9999", "400"]
    program = ["-c", "import plant, runpy, sys; plant.plant(); del sys.argv[0]; runpy.run_path(sys.argv[0])", *program]  # fmt: skip
    report = project.check(program, plant="aten.sum abort float32", code=1)
    assert bad(report) == {"aten.sum": "crash"}
