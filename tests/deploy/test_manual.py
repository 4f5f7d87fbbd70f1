"""The manual's commands exist, its links lead somewhere, and its walk-throughs work."""

import importlib
import re
import shlex
from pathlib import Path

import pytest
import typer

from shamba_deploy.cli import COMMANDS
from shamba_featurestore import Store
from shamba_featurestore.views import VIEWS
from shamba_models.registry import Registry
from tests.support.manual import DOCS, blocks, shell_examples

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def words_of(command):
    return shlex.split(command.replace("\\\n", ""))[1:]


def options_of(words):
    module = "import_" if words[0] == "import" else words[0]
    app = importlib.import_module(f"shamba_deploy.commands.{module}").app
    command = typer.main.get_command(app)
    if words[1:] and getattr(command, "commands", None):
        command = command.commands[words[1]]
    return {name for each in command.params for name in (*each.opts, *each.secondary_opts)}


@each_page
def test_commands_and_their_options_exist(page):
    text = page.read_text().replace("\\\n", "")
    for line in re.findall(r"(?:^|`)shamba (\w[^`\n]*)", text, re.MULTILINE):
        assert line.split()[0] in COMMANDS, line
        assert set(re.findall(r"--[a-z-]+", line)) <= options_of(line.split()), line


@each_page
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", page.read_text())
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{target}#{anchor}"


def test_every_page_view_and_command_is_listed():
    readme, manual = PAGES[0].read_text(), "".join(page.read_text() for page in PAGES)
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in VIEWS if f"`{name}`" not in manual] == []
    assert [name for name in COMMANDS if f"shamba {name}" not in manual] == []


def test_the_data_scientists_week(tmp_path, monkeypatch, shamba):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SHAMBA_HOME")
    notebook = {}
    steps = re.findall(r"```(\w+)\n(.*?)```", (DOCS / "tutorial.md").read_text(), re.DOTALL)
    for language, step in steps:
        if file := re.match(r"# (\S+)\n", step):
            Path(file[1]).write_text(step)
        elif language == "python":
            exec(step, notebook)
        else:
            for command in step.splitlines():
                shamba(*words_of(command))

    assert Registry(Store("shamba-data")).live().manifest.name == "boosted-trees"
    assert "payments alone" in Path("comparison.html").read_text()
    Path("broken.onnx").write_bytes(Path("mine.onnx").read_bytes()[:1000])
    assert "ONNX" in shamba("models", "register", "broken.onnx", check=False).err


def test_the_sample_files_import(tmp_path, shamba):
    for page, kind, view, rows in [
        ("importing.md", "readings", "readings", 1),
        ("loan-book.md", "loans", "loans", 3),
    ]:
        (tmp_path / "sample.csv").write_text(blocks(page, "csv")[0])
        shamba("import", kind, tmp_path / "sample.csv")
        assert len(shamba("sql", f"from {view}", "--json").json) == rows


def test_the_backup_examples_run(tmp_path, monkeypatch, shamba):
    monkeypatch.chdir(tmp_path)
    shamba("simulate", "--customers", 3, "--days", 2)
    for example in shell_examples("operations.md"):
        if example.command.startswith(("shamba backup", "shamba restore")):
            shamba(*words_of(example.command))
    assert len(Store("restored").sql("from customers")) == 3
