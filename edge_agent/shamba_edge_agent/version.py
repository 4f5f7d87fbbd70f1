"""The agent's version, which its health reports carry."""

VERSION = "0.1.0"
