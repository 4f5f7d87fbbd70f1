"""A lending officer's week, through the API and the commands."""

from decimal import Decimal

from tests.support.lender import LOANS, PHONES
from tests.support.service import eventually

HEADER = "Receipt No.,Completion Time,Transaction Status,Paid In,Withdrawn,A/C No.\n"
PAID = [
    f'QX{n},2026-06-01 09:0{n}:00,Completed,"{amount}",,{LOANS["late"]}\n'
    for n, amount in enumerate(["1,250.50", "1,000.25", "1,849.25"])
]


def test_the_week(api, shamba, tmp_path):
    # Two statements that overlap are reconciled to the cent.
    arrears = Decimal(api.get("/portfolio")["total"]["arrears"])
    for rows in (PAID[:2], PAID[1:]):
        (tmp_path / "statement.csv").write_text(HEADER + "".join(rows))
        shamba("import", "payments", tmp_path / "statement.csv")
    eventually(lambda: Decimal(api.get("/portfolio")["total"]["arrears"]) == arrears - 4100)

    # The portfolio by cohort and county, and the day's calls.
    portfolio = api.get("/portfolio")
    assert {"Kisumu", "Machakos", "Turkana"} < {row["group"] for row in portfolio["regions"]}
    assert portfolio["cohorts"][0]["group"] == "2026-01"
    calls = api.sheet("/watchlist.csv", limit=50)
    assert (calls[0]["name"], calls[0]["simulated"]) == ("Amina Hassan", "true")

    # A caller, and why each of four pumps is still.
    assert api.listed("/customers", q=PHONES["fading"]) == ["fading"]
    causes = {"rained-on": "rain", "broken": "fault", "outage-1": "outage", "locked": "locked"}
    for customer, condition in causes.items():
        assert api.about(customer, "profile")["account"]["condition"] == condition
        assert api.about(customer, "activity")["days"][-1]["condition"] == condition

    # Why a score moved, and a top-up against the advice.
    move = api.about("fading", "change", since="2026-05-05T00:00Z")
    assert (move["causes"][0]["text"], move["change"] > 0.05) == ("New behaviour", True)
    top_up = api.post(
        "/decisions", customer="fading", outcome="approve", amount=8000, reason="Fallow by plan."
    )
    assert (top_up["override"], top_up["basis"]["advice"]["verdict"]) == (True, "decline")

    # Three months on, she appeals against the amount.
    api.clock.advance(days=90)
    api.settle()
    path = f"/decisions/{top_up['id']}"
    appealed = api.post(f"{path}/appeal", reason="I asked for 20,000.")
    assert appealed["basis"]["score"] == api.about(
        "fading", at=api.clock.now.replace(month=6, day=1, second=1).isoformat()
    )
    api.post(f"{path}/review", "colleague", finding="upheld", reason="Pumping had fallen.")

    # An officer erases a former customer, and an admin one who still owes.
    assert api.post("/erasures", customer="paid-off")["rows"]["payment_history"] == 9
    assert "Ask an admin" in api.refusal(403, "/erasures", customer="fading")
    receipt = api.post("/erasures", "admin", customer="fading")
    for subject in ("score", "history", "profile"):
        api.send("GET", f"/customers/fading/{subject}", status=404)
    api.send("GET", path, status=404)
    assert not {"fading", "paid-off"} & {row["customer"] for row in api.sheet("/customers.csv")}
    assert api.post("/erasures", "admin", customer="fading")["rows"] == {}

    log = api.get("/audit", "admin")["items"][::-1][4:]
    assert [(entry["actor"], entry["action"]) for entry in log[:6]] == [
        ("officer", "export"),
        ("officer", "decide"),
        ("officer", "appeal"),
        ("colleague", "review"),
        ("officer", "erase"),
        ("admin", "erase"),
    ]
    assert log[5]["detail"] == f"receipt {receipt['id']}"
    assert "fading" not in str(log)
