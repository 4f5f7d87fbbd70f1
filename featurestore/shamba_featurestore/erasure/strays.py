"""Find files that somebody left in a home, such as an export or a report, that name a person."""

from collections.abc import Callable

from shamba_featurestore.backup.take import plain_files
from shamba_featurestore.erasure.person import Person, whole_words
from shamba_featurestore.store import Store

_BLOCK_BYTES = 8 << 20
_OVERLAP_BYTES = 1024
# An id such as "7" is in every file.
_SHORTEST_WORD = 4


def files_naming(store: Store, person: Person) -> list[str]:
    """Search the files that are no table. They are their owner's to delete, not ours."""
    words = [person.customer, *person.contacts, *person.last_held]
    search = whole_words([word for word in words if len(word) >= _SHORTEST_WORD]).search
    names = [name for name in plain_files(store) if not name.endswith(".parquet")]
    return [store.files.path(name) for name in names if _holds(store, name, search)]


def _holds(store: Store, name: str, search: Callable[[bytes], object]) -> bool:
    text = b""
    try:
        with store.files.open(name) as file:
            while block := file.read(_BLOCK_BYTES):
                text = text[-_OVERLAP_BYTES:] + block
                if search(text):
                    return True
    except FileNotFoundError:
        pass  # Deleted since it was listed.
    return False
