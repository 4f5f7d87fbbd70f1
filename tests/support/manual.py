"""The examples in the manual's pages, ready to be run."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.service import PATIENCE_S

DOCS = Path(__file__).parents[2] / "docs"

# A command goes on over indented lines, and a comment below it gives what it prints.
_COMMAND = re.compile(r"^(\w.*(?:\n +.*)*)(?:\n# (.*))?", re.MULTILINE)


class Example(NamedTuple):
    command: str
    output: str

    @property
    def program(self):
        return self.command.split()[0]

    def run(self, *, mqtt_port=0, http_port=0, **variables):
        """Run it in a shell, against these ports, and check that it prints what the page says."""
        command = self.command.replace("-p 1883", f"-p {mqtt_port}")
        command = command.replace("127.0.0.1:8000", f"127.0.0.1:{http_port}")
        environment = os.environ | {"no_proxy": "*"} | variables
        printed = subprocess.check_output(command, shell=True, env=environment, timeout=PATIENCE_S)
        assert printed.decode().strip() == self.output, self.command


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def shell_examples(page):
    return [Example(*found) for block in blocks(page, "sh") for found in _COMMAND.findall(block)]


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")
