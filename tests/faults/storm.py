"""Strike a rig with faults, up to three at a time."""

from contextlib import ExitStack

from tests.faults.catalogue import FAULTS

_MOST_AT_ONCE = 3


def episodes(draw, count, names):
    """Draw so many faults from those named, in groups that strike together."""
    while count:
        size, group = min(count, draw.randint(1, _MOST_AT_ONCE)), {}
        while len(group) < size:
            (name,) = draw.choices(names, [FAULTS[name].weight for name in names])
            group.setdefault(FAULTS[name].subject, name)
        count -= size
        yield list(group.values())


def strike(rig, draw, names):
    """Let faults strike a working system, keep them up for a while, and mend them."""
    rig.wait_for(lambda: not rig.problems())
    rig.wait(draw.uniform(0.5, 1.5))
    with ExitStack() as mending:
        for name in sorted(names, key=list(FAULTS).index):
            mending.enter_context(FAULTS[name].strike(rig, draw))
            rig.wait(draw.uniform(0.25, 0.75))
        rig.wait(draw.uniform(0.25, 1))
