"""The error that the agent shows to its user."""


class AgentError(Exception):
    """Something the user must mend. The message gives the subject, the fact and the next step."""
