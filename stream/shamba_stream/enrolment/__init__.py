"""Which gateways may send readings, and for which devices."""

from shamba_stream.enrolment.application import Application
from shamba_stream.enrolment.changes import amend, enrol, enrol_all, revoke
from shamba_stream.enrolment.gateway import Gateway
from shamba_stream.enrolment.roster import Roster

__all__ = ["Application", "Gateway", "Roster", "amend", "enrol", "enrol_all", "revoke"]
