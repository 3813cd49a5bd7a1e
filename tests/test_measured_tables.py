"""The comments in docs/methods under which benchmarks write their tables, and the writing itself."""

import re
from collections import Counter

import common
import numpy as np
import pytest

MARKER = re.compile(r"^<!-- (?!grid )(\w+) -->\n(\n\|.*\|\n\| ?---.*\n\|)?", re.MULTILINE)
OLD = "| Old |\n|---|\n| 1 |\n| 2 |\n"
PAGE = "Before\n\n<!-- speed -->\n\n{}\nBetween\n\n<!-- speed_up -->\n\n" + OLD + "\n" + OLD


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(common, "METHODS", tmp_path)
    (tmp_path / "other.md").write_text(OLD, "utf-8")
    (page := tmp_path / "page.md").write_text(PAGE.format(OLD), "utf-8")
    return page


def test_every_marker_is_unique_and_has_a_table():
    found = [each for page in common.METHODS.glob("*.md") for each in MARKER.findall(page.read_text("utf-8"))]
    assert len(found) > 40
    assert [name for name, count in Counter(name for name, _ in found).items() if count > 1] == []
    assert [name for name, table in found if not table] == []


def test_only_the_named_table_is_replaced(page):
    new = "| New |\n|---|\n| (1 \\| id) |\n"
    common.write_table("speed", new)
    assert page.read_text("utf-8") == PAGE.format(new)
    assert page.with_name("other.md").read_text("utf-8") == OLD


@pytest.mark.parametrize(
    ("setting", "partial", "written"), [("1", False, True), ("1", True, False), ("", False, False)]
)
def test_only_a_whole_run_writes_and_only_when_asked(page, monkeypatch, setting, partial, written):
    monkeypatch.setenv("WRITE_MANUAL", setting)
    assert not common.report("speed", [{"job": "a", "met": np.nan}, {"job": "b", "met": False}], partial)
    new = "| Job | Met |\n| --- | --- |\n| a | – |\n| b | **no** |\n"
    assert page.read_text("utf-8") == PAGE.format(new if written else OLD)
