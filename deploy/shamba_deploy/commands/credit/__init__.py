"""`shamba credit`. Each command imports its libraries only when it runs, so `--help` is quick."""

from shamba_deploy.commands.credit.group import app

__all__ = ["app"]
