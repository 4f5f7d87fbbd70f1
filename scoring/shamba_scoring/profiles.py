"""One customer's place in the book."""

from dataclasses import dataclass

from shamba_scoring.errors import NotFoundError
from shamba_scoring.portfolio.accounts import Account
from shamba_scoring.portfolio.book import Book
from shamba_scoring.portfolio.devices import Device
from shamba_scoring.portfolio.loans import Loan, LockOut, Payment
from shamba_scoring.portfolio.rows import records, rows_of
from shamba_scoring.roles import Actor


@dataclass(frozen=True)
class Profile:
    """A customer's account, with all that lies behind it. Lists are oldest first."""

    account: Account
    loans: list[Loan]
    payments: list[Payment]
    lock_outs: list[LockOut]
    devices: list[Device]


def read_profile(book: Book, actor: Actor, customer: str) -> Profile:
    """Give what the actor may see of a customer."""
    accounts = records(Account, book.account(actor, customer))
    if not accounts:
        raise NotFoundError(f'The book has no customer "{customer}". Check the id, or search.')
    return Profile(
        account=accounts[0],
        loans=book.loans.of(customer),
        payments=book.loans.payments(customer),
        lock_outs=book.loans.lock_outs(customer),
        devices=records(Device, rows_of(book.devices, customer)),
    )
