"""The manual's code runs, and nothing that users see is missing from it."""

import re
import shlex
import subprocess
import tarfile
from pathlib import Path

import pytest
import typer.main

from skerry.cli import app
from skerry.density import presets
from skerry.settings import Settings, parse, template
from skerry.storage.layout import Layout
from skerry.storage.published import views
from tests.samples import shop

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def text(page):
    return (ROOT / page).read_text("utf-8")


def blocks(manual):
    return re.findall(r"^```(python|sql|sh)\n(.*?)^```", manual, flags=re.S | re.M)


def editions(page):
    """Run a test on a page as it is, and as each release had it wherever its code was not the same."""
    found = {"present": blocks(text(page))}
    for path in sorted((ROOT / "tests/formats").glob("*.tar.gz")):
        with tarfile.open(path) as archive:
            released = blocks(archive.extractfile(f"./manual/{page}").read().decode())
        if released not in found.values():
            found[path.name] = released
    return pytest.mark.parametrize("page", found.values(), ids=found)


def follow(page, cli):
    """Run a page's blocks in order, and return what they printed and defined."""
    names, printed = {}, []
    for language, code in page:
        if language == "python":
            exec(code, names)
        elif language == "sql":
            printed.append(cli("sql", code).out)
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines() if language == "sh"):
            if program.endswith("skerry"):  # serving never ends, and has tests of its own
                printed.append(cli(*arguments, *(["--help"] if arguments[0] == "serve" else [])).out)
            elif program == "make":
                subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
            elif program != "pip":  # installing is for CI, from the built wheel
                subprocess.run([program, *arguments], check=True)
    return "\n".join(printed), names


@editions("README.md")
def test_the_readme(page, cli, monkeypatch):
    monkeypatch.setitem(presets.RECIPES, "default", presets.RECIPES["fast"])
    shop(0, 300).rename(columns={"sales": "revenue"}).to_csv("sales.csv", index=False)
    shop(300, 9).drop(columns="sales").to_csv("new.csv", index=False)
    printed, names = follow(page, cli)
    assert "Scored 9 records" in printed and len(names["sets"]) == (100 if "model" in names else 300)


@editions("docs/tutorial.md")
def test_the_tutorial(page, cli):
    printed, _ = follow(page, cli)
    assert "Judged 100 outcomes" in printed and re.search(r"2000 +hours +0.9 +false", printed)


@editions("docs/python.md")
def test_the_python_page(page, cli):
    _, names = follow(page, cli)
    assert all(names[sets].contains(names["y"][1500:]).all(1).mean() > 0.85 for sets in ("sets", "plain"))


@editions("docs/tables.md")
def test_the_demo_and_the_page_on_its_tables(page, cli):
    out = cli("demo").out
    assert "6,000 rows read = 6,000 stored + 0 quarantined + 0 exact repeats" in out and "skerry sql" in out
    printed, names = follow(page, cli)
    assert "D05501" in printed and len(names["likeliest"]) == 1000 and len(names["intervals"]) > 1900
    with views(Layout("skerry-workspace")) as db:
        ((low, high),) = db.sql(
            "SELECT picp_low, picp_high FROM coverage WHERE scope = 'joint' AND mpiw IS NULL"
        ).fetchall()
        assert low < 0.9 < high
        for table in (path.name for path in Path("skerry-workspace/tables").iterdir()):
            for name in {table, *db.sql("FROM files_of(?)", params=[table]).columns} - {"delivery"}:
                assert f"`{name}`" in text("docs/tables.md")


def test_the_page_on_other_questions(cli):
    _, names = follow(blocks(text("docs/questions.md")), cli)
    assert all(names[sets].contains(names["y_new"]).mean() > 0.85 for sets in ("by", "round_mine"))
    assert names["late"].mean() == pytest.approx((names["y_new"] > 15).mean(), abs=0.06)


def test_the_page_on_forecasts(cli, monkeypatch):
    monkeypatch.setattr("skerry.series.planning.MOST_EXAMPLES", 30_000)
    printed, names = follow(blocks(text("docs/forecasts.md")), cli)
    assert "Forecast 2 series from 2025-05-01 00:00:00 with" in printed and "Judged 48 outcomes" in printed
    assert re.search(r"north\|2025-04-30 +(true|false)", printed) and re.search(r"south +total +1\d{5}", printed)
    assert names["sets"].contains(names["load"]).mean() > 0.9 and names["passes"][0] < 0.01


def test_the_page_on_the_pipeline_from_python(cli):
    _, names = follow(blocks(text("docs/workspace.md")), cli)
    assert len(names["outcomes"]) == 200 and names["verdict"] == "kept"


def test_every_command_option_and_setting_is_documented():
    page = text("docs/commands.md")
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`skerry {name}" in page
        for option in (option for parameter in command.params for option in parameter.opts if option.startswith("--")):
            assert re.search(rf"{option}(?![-\w])", page), option
    for name in Settings.model_fields:
        assert f"| `{name}` |" in page


def test_the_commented_settings_file_holds_the_defaults():
    assert parse(template(), "template") == Settings()
    assert parse(re.sub(r"^# (\w+ = )", r"\1", template(), flags=re.M), "template").bounds == {"share": (0, 1)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_listed_and_its_links_lead_somewhere(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in text("README.md")
    for link in re.findall(r"\]\(([^)#]+)", text(page)):
        assert (page.parent / link).exists(), link
