from datetime import UTC, datetime
from textwrap import dedent

import pytest

from shamba_featurestore import Store, imports


class Book:
    """A home whose clock the test sets, and into which it imports files written in place."""

    def __init__(self, folder):
        self.now = datetime(2026, 12, 1, 9, tzinfo=UTC)
        self.store = Store(folder / "home", clock=lambda: self.now)
        self._folder = folder

    def add(self, kind, text, **options):
        path = self._folder / f"{kind}.csv"
        path.write_text(dedent(text).lstrip("\n"))
        return getattr(imports, f"import_{kind}")(
            self.store, path, imports.ImportOptions(**options)
        )


@pytest.fixture
def book(tmp_path):
    return Book(tmp_path)
