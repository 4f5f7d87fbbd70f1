"""How far a worker has come in each partition. Values in, values out."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass


@dataclass
class _Partition:
    """Every record below `stored` is in the store, and every one below `taken` is on its way."""

    moved_s: float
    stored: int = 0
    taken: int = 0
    end: int = 0


class Progress:
    """Offsets only rise, and stay true whoever owns the partition, so a rebalance resets none."""

    def __init__(self, now_s: float) -> None:
        self._partitions: dict[Hashable, _Partition] = {}
        self._owned: list[_Partition] = []
        self._surveyed_s = now_s

    def follows_on(self, partition: Hashable, first: int, done_below: int) -> bool:
        """Say whether records that start at `first` leave none out before them."""
        own = self._partitions.get(partition)
        return first <= max(done_below, own.taken if own else 0)

    def take(self, partition: Hashable, end: int, now_s: float) -> None:
        own = self._partitions.setdefault(partition, _Partition(now_s))
        own.taken, own.end = max(own.taken, end), max(own.end, end)

    def store(self, partition: Hashable, end: int, now_s: float) -> None:
        own = self._partitions[partition]
        own.stored, own.moved_s = max(own.stored, end), now_s

    def survey(self, spans: Mapping[Hashable, tuple[int, int]], now_s: float) -> None:
        """Note the partitions now owned, each with the offsets between which work may be left."""
        before, owned = {id(own) for own in self._owned}, []
        for partition, (done_below, end) in spans.items():
            own = self._partitions.setdefault(partition, _Partition(now_s))
            own.stored = max(own.stored, done_below)
            if id(own) not in before or own.stored >= end:
                own.moved_s = now_s
            own.end = end
            owned.append(own)
        self._owned, self._surveyed_s = owned, now_s

    def lag(self) -> int:
        """Count the records of the owned partitions that are not in the store."""
        return sum(max(0, own.end - own.stored) for own in self._owned)

    def stuck_s(self, now_s: float) -> float:
        """Say for how long some partition has had work and not moved, or Kafka has not answered."""
        return now_s - min([self._surveyed_s, *(own.moved_s for own in self._owned)])
