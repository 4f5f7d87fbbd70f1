import pytest

from tests.scoring.api.clients import in_process, promote_applicant_model


@pytest.fixture(scope="session")
def full_lender(lender_template, tmp_path_factory):
    """The lender with an applicant model and a saved snapshot too. Take a copy."""
    lender = lender_template.copy(tmp_path_factory.mktemp("full") / "home")
    promote_applicant_model(lender.store)
    lender.store.snapshots.create("june")
    return lender


@pytest.fixture(scope="module")
def shared(full_lender, tmp_path_factory):
    """For the tests of a module that leave the book, the scores and the clock as they are."""
    with in_process(full_lender.copy(tmp_path_factory.mktemp("shared") / "home")) as api:
        yield api


@pytest.fixture
def api(lender):
    with in_process(lender) as api:
        yield api
