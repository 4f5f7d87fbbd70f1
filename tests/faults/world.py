"""The time in a fault run, and who is mistaken about it: one file that every process reads."""

import json
from dataclasses import asdict, dataclass, field


@dataclass
class World:
    true_s: int
    errors_s: dict[str, int] = field(default_factory=dict)
    is_sampling: bool = True

    @classmethod
    def read(cls, file):
        return cls(**json.loads(file.read_text()))

    def write(self, file):
        draft = file.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(file)

    def believed_s(self, name):
        """Give the time by the clock of the server, or of a gateway."""
        return self.true_s + self.errors_s.get(name, 0)
