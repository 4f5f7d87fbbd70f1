"""Who may do what."""

from dataclasses import dataclass
from enum import Enum, StrEnum

from shamba_scoring.errors import ForbiddenError


class Role(StrEnum):
    OFFICER = "officer"
    SCIENTIST = "scientist"
    ADMIN = "admin"


class Right(Enum):
    """Each value completes the sentence "This key may not ..."."""

    READ = "read scores"
    IDENTIFY = "see names, phones or decisions"
    DECIDE = "decide on loans"
    ERASE = "erase customers"
    DOWNLOAD = "download snapshots"
    OVERSEE = "read the audit log or manage keys"


RIGHTS = {
    Role.OFFICER: {Right.READ, Right.IDENTIFY, Right.DECIDE, Right.ERASE},
    Role.SCIENTIST: {Right.READ, Right.DOWNLOAD},
    Role.ADMIN: set(Right),
}


@dataclass(frozen=True)
class Actor:
    """Whoever holds a key, by the key's name."""

    name: str
    role: Role

    def may(self, right: Right) -> bool:
        return right in RIGHTS[self.role]

    def require(self, right: Right) -> None:
        if not self.may(right):
            roles = " or ".join(role for role in Role if right in RIGHTS[role])
            raise ForbiddenError(
                f"A key with the role {self.role} may not {right.value}. It takes the role {roles}."
            )
