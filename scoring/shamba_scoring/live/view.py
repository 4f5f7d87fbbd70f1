"""The indexes of one service, and the threads that keep them current."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from shamba_featurestore import Store
from shamba_featurestore.parts import Repeating
from shamba_scoring.applications import Applications
from shamba_scoring.live.book_index import BookIndex
from shamba_scoring.live.score_index import ScoreIndex
from shamba_scoring.policy import Policy
from shamba_scoring.portfolio.book import Book
from shamba_scoring.portfolio.rows import rows_of

_SCORES_PAUSE_S = 0.2
_BOOK_PAUSE_S = 0.5
# With 100,000 customers and scores changing all the time, the book gets a fifth of one core.
_BOOK_REST = 4
_LONGEST_REST_S = 10


class Live:
    """All in memory and rebuilt from the tables, so replicas share no disk."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.policy = store.settings.section("policy", Policy)
        self.scores = ScoreIndex(store, self.policy)
        self.applications = Applications(store, self.policy)
        self.books = BookIndex(store, self.scores)
        self._stop = threading.Event()
        # Apart, so that a slow pass over the book never holds a new score back.
        self._parts = {
            "score index": Repeating(
                "The score index", self.scores.refresh, pause_s=_SCORES_PAUSE_S
            ),
            "book index": Repeating("The book index", self._follow_book, pause_s=_BOOK_PAUSE_S),
        }

    @contextmanager
    def following(self) -> Iterator[None]:
        """Keep the indexes current for as long as the block lasts."""
        self._stop.clear()
        threads = [
            threading.Thread(target=part.run, args=[self._stop], name=name, daemon=True)
            for name, part in self._parts.items()
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stop.set()
            for thread in threads:
                thread.join()

    def problems(self) -> dict[str, str | None]:
        problems = {name: part.problem() for name, part in self._parts.items()}
        if problems["book index"] == "starting" and self.books.book:
            problems["book index"] = None  # It is only resting after its first pass.
        return problems

    def book(self, including: str | None = None) -> Book:
        """Give the book. This waits if it predates an erasure, or lacks the customer asked for."""
        book = self.books.book
        if book is None or book.erasures != self.scores.erasures:
            return self.books.refresh()
        if including is not None and not len(rows_of(book.accounts, including)):
            return self.books.refresh()
        return book

    def _follow_book(self) -> None:
        if not self.scores.is_loaded:
            self.scores.refresh()
        began = time.monotonic()
        self.books.refresh()
        self._stop.wait(min(_BOOK_REST * (time.monotonic() - began), _LONGEST_REST_S))
