"""The locals of a cascade in LRM: where each chunk lies in this block, and the waits that guard it."""

from math import prod

from ...isa.expr import Int
from ...isa.syntax import Indexed
from ...isa.table import Duty
from ..place.lrm import LrmMap
from ..plan.fusion import Local
from ..plan.locals import Locals
from .writer import Op, Writer, trips_of, turn_of, vector


class LocalBuffers:
    """Made inside the loops over blocks, and shared by the cascade's nests."""

    def __init__(self, locals_: Locals, lrm_map: LrmMap, writer: Writer) -> None:
        self.locals, self.lrm_map = locals_, lrm_map
        self.depth, self.turn = len(writer.loops), turn_of(writer.loops)
        self.users: dict[Local, list[Op]] = {}  # the first of them fills it

    def vector(self, local: Local, chunk: Int = 0, place: Int = 0) -> Indexed:
        locals_ = self.locals
        copy = self.turn % locals_.copies_of(local) * locals_.bytes_of(local)
        line_bytes = locals_.chunks(local).size * local.type.bytes
        within = chunk * locals_.chunk_bytes(local) + place * line_bytes
        return vector("lrm", local.type, self.lrm_map.buffers[local].start + copy + within)

    def fills(self, op: Op, local: Local) -> None:
        self.users[local] = [op]

    def reads(self, op: Op, local: Local, chunk: Int | None) -> None:
        """`op` needs that chunk, or with None, all. What was computed needs no wait, as the nests compute in order."""
        self.users[local].append(op)
        if local.arrives:
            count = self.locals.chunks(local).number
            needed = count if chunk is None else chunk + 1
            op.wait(self.users[local][0], self.turn * count + needed)

    def drains(self, store: Op, local: Local, chunk: Int) -> None:
        producer = self.users[local][0]
        self.users[local].append(store)
        runs = trips_of(producer.loops[self.depth :])
        # With a patch, no chunk is whole until its last place is computed.
        has_patch, chunks = prod(local.pattern.patch) > 1, self.locals.chunks(local).number
        store.wait(
            producer, self.turn * runs + (runs if has_patch else (chunk + 1) * (runs // chunks))
        )
        producer.after(store, self.locals.copies)

    def release(self) -> None:
        """A local is filled again only when its last reader is done with that copy."""
        for local, (load, *readers) in self.users.items():
            if local.arrives:
                # Those that compute do so in order, but a store of sums runs beside them.
                for last in {op.duty is Duty.store: op for op in readers}.values():
                    load.after(last, self.locals.copies)
