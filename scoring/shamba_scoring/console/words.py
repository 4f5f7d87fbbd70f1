"""What the console calls things."""

from shamba_featurestore.scores import Status
from shamba_scoring.audit import Action
from shamba_scoring.portfolio.conditions import Condition

SIMULATED_DATA = "This home holds simulated data. None of these customers is real."

STATUSES: dict[Status, str] = {
    "ok": "Current",
    "stale": "Stale",
    "not_enough_data": "Too few days",
    "no_model": "No model",
}

MEANINGS: dict[Condition, str] = {
    "fault": "The pump is broken or runs dry. Send a technician.",
    "locked": "The pump is switched off, so these days say nothing about farming.",
    "silent": "No readings, and no outage explains it. Call or visit.",
    "outage": "Neighbours fell silent too. The risk does not rise for it.",
    "pumping": "The farm is being watered.",
    "rain": "Not pumping, because rain has wetted the soil.",
    "idle": "The pump reports, but is not being used.",
    "reporting": "Readings are arriving.",
    "no_data": "No reading has arrived yet.",
}

ACTIONS: dict[Action, str] = {
    "decide": "Decided",
    "appeal": "Lodged an appeal",
    "review": "Reviewed an appeal",
    "export": "Exported",
    "erase": "Erased a customer",
    "create_key": "Made a key",
    "revoke_key": "Revoked a key",
    "sign_in": "Signed in",
}

PROBLEMS = {403: "Not allowed", 404: "Not found", 500: "Something went wrong", 503: "One moment"}
