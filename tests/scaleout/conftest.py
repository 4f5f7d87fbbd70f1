import pytest

pytest.importorskip("faust")
pytest.importorskip("psycopg")
