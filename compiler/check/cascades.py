"""From a cascade's choices to the cascade, and the rules that one must keep."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice

from ...hwconfigs.common.errors import suggest
from ...hwconfigs.units import format_size
from ...isa.costs import Machine, ceil_div
from ...isa.kinds import kind_of
from ..nests.ir import Causal, Nest, Role
from ..place.lrm import fused_bytes
from ..plan.cascade import Cascade, fused, shared_by_cores
from ..plan.chains.attention import attention_in, causal_in
from ..plan.chains.blocks import Chain, chains_ending
from ..plan.fusion import Fusion, fusion_of
from ..plan.interleaving import lrm_for_both
from ..plan.kinds import geometry_of, lrm_needed
from ..plan.locals import locals_of
from ..plan.rules import LEAVE_IT, Illegal
from ..plan.tiling import DOUBLE, Tiling
from ..plan.uses import NoCascade, Uses
from ..schedule.names import dim_names
from ..schedule.value import CascadeChoices, Split
from .given import Given
from .tilings import dim_of, limit_rules

_ONLY_IN_LRM = ("patch", "groups", "chunk", "buffers", "halves")


class Request:
    """A cascade that a schedule asks for, whole or in part."""

    def __init__(self, nests: tuple[Nest, ...], given: Given, uses: Uses, machine: Machine) -> None:
        self.nests, self.given, self.uses, self.machine = nests, given, uses, machine
        self.choices: CascadeChoices = given.cascades[nests]
        self.end = uses.place[nests[-1]] + 1
        self.block = {
            dim_of(nests[-1], name, nests, "block"): n for name, n in self.choices.block.items()
        }
        for dim, size in self.block.items():
            if size > (most := nests[-1].dims[dim].size):
                name = dim_names(nests[-1])[dim]
                raise self.illegal(
                    "block", f"its block has {name}: {size}, of {most} in all. Try fewer."
                )
        self.is_by_queries = False
        self.causal: Mapping[Nest, Causal] = {}
        looping = {nest for each in given.lowered.recurrences for nest in each.nests}
        if not looping.isdisjoint(nests):
            raise self.illegal(
                "nests",
                "a recurrent layer's nests already run as one, step by step. Take them out.",
            )

    def illegal(self, key: str, problem: str) -> Illegal:
        return Illegal(self.nests, key, problem)

    @property
    def memories(self) -> tuple[str, ...]:
        """Those that its other choices leave it."""
        if self.choices.keeps:
            return (self.choices.keeps,)
        if any(getattr(self.choices, key) for key in _ONLY_IN_LRM):
            return ("lrm",)
        is_tiled = not self.given.nests.keys().isdisjoint(self.nests)
        return (
            ("l2m",)
            if is_tiled or self.choices.causal or self.choices.interleave
            else ("lrm", "l2m")
        )

    @contextmanager
    def _joining(self, memory: str) -> Iterator[None]:
        try:
            yield
        except NoCascade as obstacle:
            name = self.given.names.of_nest[obstacle.nest]
            other = "l2m" if memory == "LRM" else "lrm"
            problem = f"in {memory}, '{name}' cannot be part of it: {obstacle.reason}. Cut the cascade there, or try keeps: {other}."
            raise self.illegal("nests", problem) from None

    def _check_dims(self, dims: list[int]) -> None:
        last = self.nests[-1]
        for dim in (dim for dim, size in self.block.items() if dim not in dims):
            names = ", ".join(dim_names(last)[each] for each in dims) or "none"
            raise self.illegal(
                "block", f"blocks cannot cut {dim_names(last)[dim]}. Choose from: {names}."
            )

    def chain(self) -> Chain:
        """For L2M. By queries if it has to be, and else by positions."""
        for key in (key for key in _ONLY_IN_LRM if getattr(self.choices, key)):
            raise self.illegal(key, f"{key} is a choice of a cascade that keeps lrm. Take it out.")
        by_queries = attention_in(self.nests, self.uses.users)
        by_queries = by_queries if by_queries and by_queries.nests == self.nests else None
        by_positions = islice(chains_ending(self.uses, self.end), len(self.nests) - 1, None)
        fits_positions = self.block.keys() <= set(self.nests[-1].positions[-2:])
        chain = by_queries
        if not by_queries:
            with self._joining("L2M"):
                chain = next(by_positions)
        elif (self.block or self.choices.interleave) and fits_positions and not self.choices.causal:
            with suppress(NoCascade):
                chain = next(by_positions)
        assert chain
        self._check_dims(list(chain.ranges[self.nests[-1]]))
        self.is_by_queries = chain is by_queries
        self.causal = causal_in(chain, self.given.lowered.causal) if self.is_by_queries else {}
        if self.choices.causal and not self.causal:
            raise self.illegal(
                "causal",
                "it is no attention under a mask that is proved to be causal. Take causal out.",
            )
        return chain

    def in_l2m(self, chain: Chain, block: tuple[int, ...], causal: bool) -> Cascade:
        """`block` and `causal` stand in where the schedule leaves them open."""
        dims = chain.ranges[self.nests[-1]]
        block = tuple(self.block.get(dim, size) for dim, size in zip(dims, block, strict=True))
        skips = causal if self.choices.causal is None else self.choices.causal
        for nest in (nest for nest in self.nests if not chain.takes_block(nest, block)):
            name = self.given.names.of_nest[nest]
            raise self.illegal(
                "block",
                f"with its halo, a block of '{name}' is just as long as the whole dim. Make it one longer or shorter.",
            )
        cascade = chain.cascade(block, self.causal if skips else {})
        return self._checked(replace(cascade, interleaved=self._interleaved()))

    def _interleaved(self) -> tuple[Nest, ...]:
        names, wanted = self.choices.nests, self.choices.interleave
        if wanted and not kind_of(self.machine).shares_lrm:
            problem = "only the matrix machine has units that could work on two nests at once. Take interleave out."
            raise self.illegal("interleave", problem)
        if wanted and self.is_by_queries:
            raise self.illegal(
                "interleave", "attention that runs by queries cannot be interleaved. Take that out."
            )
        for name in wanted:
            if name not in names[1:]:
                problem = (
                    f"'{name}' is none of its nests after the first. {suggest(name, names[1:])}"
                )
                raise self.illegal("interleave", problem)
            if (before := names[names.index(name) - 1]) in wanted:
                problem = f"'{before}' can be interleaved with only one of its neighbours. Take '{name}' out."
                raise self.illegal("interleave", problem)
        return tuple(nest for nest, name in zip(self.nests, names, strict=True) if name in wanted)

    def fusion(self) -> Fusion:
        if self.choices.causal:
            raise self.illegal(
                "causal", "keys are left out only by a cascade that keeps l2m. Take causal out."
            )
        if self.choices.interleave:
            problem = "interleave is a choice of a cascade that keeps l2m. Take it out."
            raise self.illegal("interleave", problem)
        for nest in (nest for nest in self.nests if nest in self.given.nests):
            problem = "it is fused in LRM, so its tile is its cascade's block. Take it out of nests, or out of the cascade."
            raise Illegal(nest, "", problem)
        with self._joining("LRM"):
            fusion = fusion_of(self.nests, kind_of(self.machine), self.choices.patch or 1)
        if (self.choices.patch or 1) > 1 and not (fusion.has_windows and len(fusion.cells) > 1):
            raise self.illegal(
                "patch", "only a window over rows and columns gains by patches. Take patch out."
            )
        self._check_dims(self.nests[-1].spread)
        return fusion

    def in_lrm(
        self,
        fusion: Fusion,
        block: tuple[int, ...],
        groups: int,
        chunk: int,
        copies: int,
    ) -> Cascade:
        """The arguments stand in where the schedule leaves them open. `block` counts cells."""
        choices, last, cells = self.choices, fusion.members[-1], list(block)
        for dim, size in self.block.items():
            axis = last.axis_of[dim]
            name, patch = dim_names(last.nest)[dim], last.patch[axis]
            if size % patch:
                raise self.illegal(
                    "block",
                    f"its block has {name}: {size}, which is no multiple of its patch. Try {size - size % patch or patch}.",
                )
            if size > 1 and axis not in (*fusion.grid_axes, fusion.heads):
                raise self.illegal("block", f"its block can cover only one of {name}. Write 1.")
            cells[axis] = size // patch
        groups, copies = choices.groups or groups, choices.buffers or copies
        if groups not in fusion.group_counts:
            counts = ", ".join(map(str, fusion.group_counts[:12]))
            raise self.illegal(
                "groups",
                f"{groups} groups cannot share out its channels evenly. Try one of {counts}.",
            )
        if groups > 1 and fusion.heads is not None and cells[fusion.heads] > 1:
            raise self.illegal(
                "groups",
                "its block's heads are its groups already. Write 1, or give the block one head.",
            )
        if copies > DOUBLE:
            raise self.illegal(
                "buffers", f"LRM holds 1 or 2 copies of what is loaded, and not {copies}. Try 2."
            )
        inner = self.uses.inner(self.end - len(self.nests), self.end)
        chunk, halves = choices.chunk or chunk, bool(choices.halves)
        cascade = fused(locals_of(fusion, inner, groups, chunk, copies, halves), tuple(cells))
        self._check_fused(cascade)
        return self._checked(cascade)

    def _check_fused(self, cascade: Cascade) -> None:
        locals_, machine, kind = cascade.locals, self.machine, kind_of(self.machine)
        assert locals_
        if not locals_.stored:
            raise self.illegal("nests", "it would store nothing. Take it out.")
        if locals_.cuts_quads:
            raise self.illegal(
                "chunk",
                f"sparse weights come in fours, which a chunk of {locals_.chunk} cuts. Try another.",
            )
        for tiling in cascade.fused_tilings:
            for rule in (*geometry_of(kind).rules(tiling, machine), *limit_rules(tiling)):
                if not rule.holds:
                    raise self.illegal("block" if rule.key == "tile" else rule.key, rule.problem())
        needed = lrm_needed(cascade.fused_tilings[0], fused_bytes(locals_), kind)
        if needed > machine.lrm_size:
            raise self.illegal(
                "",
                f"it needs {format_size(needed)} of LRM, and lrm_size is {format_size(machine.lrm_size)}. "
                f"Try a smaller block or chunk, more groups or fewer nests, {LEAVE_IT}",
            )

    def _checked(self, cascade: Cascade) -> Cascade:
        # Other nests may use other parts of an inner tensor, as of a Concat's.
        own = (b for b in cascade.inner if self.uses.users[b].issubset(self.nests))
        for buffer in (buffer for buffer in own if buffer in self.given.tensors):
            if cascade.locals or self.given.tensors[buffer].held_in != "l2m":
                first = self.given.names.of_nest[self.nests[0]]
                raise Illegal(
                    buffer,
                    "",
                    f"it never leaves the cascade from nest '{first}'. Take it out of tensors.",
                )
        return cascade

    def whole(self) -> Cascade | None:
        """None if a choice is still open."""
        choices, last = self.choices, self.nests[-1]
        if choices.keeps == "lrm":
            fusion = self.fusion()
            is_open = None in (choices.groups, choices.chunk, choices.buffers)
            if is_open or len(self.block) < len(last.spread):
                return None
            return self.in_lrm(fusion, fusion.cells, 1, 1, 1)
        if choices.keeps == "l2m":
            chain = self.chain()
            is_open = choices.causal is None and bool(self.causal)
            if not is_open and len(self.block) == len(chain.full):
                return self.in_l2m(chain, chain.full, False)
        return None


def no_lrm_for_both(cascade: Cascade, needed: str, machine: Machine) -> Illegal:
    return Illegal(
        cascade.nests,
        "interleave",
        f"two nests that are interleaved share {format_size(machine.lrm_size)} of LRM, and their tiles "
        f"need {needed}. Try smaller tiles, or take interleave out.",
    )


def check_pairs(cascade: Cascade, tilings: Sequence[Tiling], machine: Machine) -> None:
    for number in cascade.pairs:
        needed = lrm_for_both(tilings[number : number + 2], kind_of(machine))
        if needed > machine.lrm_size:
            raise no_lrm_for_both(cascade, format_size(int(needed)), machine)


def shareable_dims(nest: Nest) -> list[int]:
    """By positions every core reads all weights, and by channels all inputs."""
    has_constants = nest.weights or nest.per_channel
    dims = [*nest.positions, nest.channel, *([] if has_constants else nest.with_role(Role.OUTER))]
    return [dim for dim in dims if nest.dims[dim].size > 1] or [nest.channel]


def split_of(nest: Nest, split: Split, cores: int) -> Cascade:
    """Without a share, the cores get even ones."""
    dim, names = dim_of(nest, split.along, nest, "split"), dim_names(nest)
    if dim not in (dims := shareable_dims(nest)):
        choices = ", ".join(names[each] for each in dims)
        raise Illegal(
            nest, "split", f"cores cannot share out {split.along}. Choose from: {choices}."
        )
    size = nest.dims[dim].size
    least, most = ceil_div(size, cores), max(1, size - 1)
    if not least <= (share := split.share or least) <= most:
        problem = f"{cores} cores cannot share out {size} {split.along} in shares of {share}. Try from {least} to {most}."
        raise Illegal(nest, "split", problem)
    return shared_by_cores(nest, dim, share)
