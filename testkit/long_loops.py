"""Programs whose loops run long enough to be skipped, with all that can make one turn unlike the next."""

import random
import re

import numpy as np

from npulab.hwconfigs.common.errors import ProgramFault
from npulab.isa.program import Manifest, Program
from npulab.iss.simulator import Simulator

from testkit.programs import MACHINES

_VIEWS = """.npulab version=1
.view far space=ext type=u8 base=0 shape=[{rows},64] strides=[{pitch},1]
.view near space=l2m type=u8 base=0 shape=[{rows},64] strides=[64,1]
.grid g shape=[1,1,2,2]"""


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = [_VIEWS.format(rows=self.random.choice([50, 300, 3000]), pitch=64 + seed % 2)]
        self.given = {}  # for each semaphore whose loops have ended: its signals
        self.is_risky = seed % 4 == 0  # then some addresses leave their memories, or collide

    def moving(self, loops):
        name, trips = self.random.choice(loops)
        bend, step = self.random.randint(0, trips), self.random.randint(2, 5)
        forms = [
            name, f"{name}%{step}", f"{name}/{step}", f"min({name},{bend})", f"max({name},{bend})",
            f"{trips}-{name}", f"(3*{name}+{loops[-1][0]})%{step}", f"{name}+core", f"{name}-{step}",
        ]  # fmt: skip
        return f"({self.random.choice(forms)})"

    def size(self, loops):
        """Most stay the same."""
        if self.random.random() < 0.85:
            return self.random.randint(1, 40)
        return f"max(1,min(30,{self.moving(loops)}))"

    def work(self, loops):
        place, size = self.moving(loops), self.size(loops)
        bank = f"8*{place}" if self.is_risky else f"64*({place}%2)"
        box = f"at=[{place},0] box=[{self.random.randint(1, 3)},{size}]"
        element = f"near[{place}+@y,@x+@i]"
        if self.random.random() < 0.2:
            element = f"near[({place}+@y)/3,@i]"
        return self.random.choice(
            [
                f"read dst=near src=far {box}",
                f"write dst=far src=near {box}",
                f"load dst=lrm.u8[{bank}] src={element} each=[{size}] on=g",
                f"store dst={element} a=lrm.u8[{bank}] each=[{size}] on=g",
                f"add dst=lrm.u8[{bank}] a=lrm.u8[200] b=1 n={size} on=g",
                f"requant dst=lrm.u8[0] a=lrm.i32[256] b=0 c=1065353216 n={size} on=g",
                f"mac dst=lrm.i32[256] a=lrm.u8[0] b=bus.i8[16*max(0,{place})] k={size} n=2 keep={place} on=g",
            ]
        )

    def waits(self, loops, body):
        """Only for what was issued earlier. `body` has the semaphores that are signalled in each turn."""
        turn = "0"
        for name, trips in loops:
            turn = f"{trips}*({turn})+{name}"
        lag = self.random.randint(0, 2)
        choices = [f"{name}>={turn}+1-{lag}" for name in body[:-1]]
        choices += [f"{body[-1]}>={turn}-{lag}", f"{body[-1]}>=({turn})/2"]
        for name, count in self.given.items():
            choices += [f"{name}>={count}", f"{name}>=min({count},{self.moving(loops)})"]
        chosen = self.random.sample(choices, self.random.randint(0, 2))
        return [self.random.choice(["", "", "all."]) + each for each in chosen]

    def loop(self, loops):
        trips = self.random.randint(1, 60 if len(loops) < 2 else 12)
        loops, body = [*loops, (f"i{len(loops)}", trips)], []
        self.lines.append(f"loop i{len(loops) - 1} count={trips}")
        signals, nests = {}, len(loops) < 3
        for _ in range(self.random.randint(1, 4)):
            if self.random.random() < 0.3:
                self.lines.append(f".region r{self.random.randint(0, 5)}")
            if nests and self.random.random() < 0.3:
                signals, nests = self.loop(loops), False
                continue
            body.append(f"s{len(self.lines)}")
            waits, when = self.waits(loops, body), self.random.random() < 0.15
            self.lines.append(
                f"{self.work(loops)} signal={body[-1]}"
                + f" wait=[{','.join(waits)}]" * bool(waits)
                + f" when={self.moving(loops)}-{self.random.randint(0, 20)}" * when
            )
        self.lines.append("end")
        return signals | dict.fromkeys(body, int(np.prod([trips for _, trips in loops])))

    def passes(self):
        """An inner loop whose turns all differ, in two around it that mostly move only its addresses."""
        pick, number = self.random.choice, self.random.randint
        outer, rows = [("o0", number(1, 4)), ("o1", number(2, 5))], number(5, 45)
        loops = [*outer, ("row", rows)]
        self.lines += [f"loop {name} count={trips}" for name, trips in outer]
        for name, space, most in (("far", "ext", 9000), ("near", "l2m", 8000)):
            step = pick([0, 64 * number(1, 9), number(1, most * (1 + 6 * self.is_risky))])
            self.lines.append(
                f".view {name} space={space} type=u8 base={step}*{pick(['o0', 'o1', '(o1%2)', '(o0+o1)'])} "
                "shape=[300,64] strides=[64,1]"
            )
        turn = f"{rows}*({outer[1][1]}*o0+o1)+row"
        self.lines += [f"{self.work(outer)} signal=head"] * number(0, 1)
        waits = [f"head>={outer[1][1]}*o0+o1+1"] * ("signal=head" in self.lines[-1])
        self.lines.append(f"loop row count={rows}")
        for n in range(number(2, 5)):
            self.lines += [f".region r{number(0, 5)}"] * number(0, 1)
            work = self.work(loops if self.random.random() < 0.15 else loops[2:])
            if self.random.random() < 0.3:  # buffers that go on from pass to pass
                hop = pick([64, 64, 130, 700 * self.is_risky])
                work = re.sub(
                    r"lrm\.u8\[[^]]*\]", f"lrm.u8[{hop}*(({turn})%{number(2, 3)})]", work, count=1
                )
            choices = [*waits, f"s{n}>={turn}-1", f"{pick(['', 'all.'])}s{max(0, n - 1)}>={turn}"]
            self.lines.append(f"{work} signal=s{n} wait=[{pick(choices)}]")
        self.lines.append(f"add dst=lrm.u8[0] a=1 b=1 n=1+row on=g wait=[all.s0>={turn}+1]")
        return "\n".join([*self.lines, "end", "end", "end"])

    def layers(self):
        """Copies of a few loops, each with its own semaphores and regions, and its tensors further on."""
        views, self.lines = self.lines[0], []
        layer, copies = self.text(), []
        for number in range(6):
            own = re.sub(r"\b([sr]\d+)\b", rf"\1x{number}", layer)
            base = self.random.randrange(12_000 if self.is_risky else 5_000)
            copies += [views.replace("base=0", f"base={base}"), own]
        return "\n".join(copies)

    def text(self):
        for _ in range(self.random.randint(1, 3)):
            self.given |= self.loop([])
        return "\n".join(self.lines)


def both_ways(program, hw):
    """Timed with skipping and without. Every total must be the same, or both must fault."""
    runs = []
    for skips in (True, False):
        try:
            runs.append(Simulator(program, hw, skips=skips))
        except ProgramFault:
            runs.append(None)
    skipped, whole = runs
    assert (skipped is None) == (whole is None)
    if whole:
        assert skipped.finishes.tolist() == whole.finishes.tolist()
        for name, ours in skipped.totals._asdict().items():
            assert np.array_equal(ours, getattr(whole.totals, name)), name
        assert whole.stepped == whole.entries
    return skipped


def check_long_loops(seed, form="text"):
    """`form` names a method of the writer. Gives the share of instructions that were skipped, or None if the program faults."""
    hw = MACHINES[seed % 3](
        seed,
        array_rows=4,
        array_cols=4,
        lrm_size=2048,
        l2m_size="256kB",
        cores=(1, 1, 1, 2, 3)[seed % 5],
        queue_depth=1 + seed % 7,
        ext_slice_cycles=16 + seed % 11,
    )
    program = Program(getattr(_Writer(seed), form)(), Manifest(ext_bytes=200_000))
    simulator = both_ways(program, hw)
    return simulator and 1 - simulator.stepped / simulator.entries
