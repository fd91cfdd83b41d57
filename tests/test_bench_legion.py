"""The Legion benchmark reads legion_prof's statistics, and catches a wrong result."""

from decimal import Decimal

import pytest

from harness.common import BenchError
from harness.legion.statistics import Entry, objects, parse, verify
from reference import FIXTURES

ONE_NODE = (FIXTURES / "legion/heat-1007.report").read_text()
TWO_NODES = (FIXTURES / "legion/nodes-1007.report").read_text()
LONG_TASK = """
  -------------------------
  Task Statistics
  -------------------------

      Task top Variant CPU
          Invocations: 2
          Total time: 1.824e6 us
          Running time: 430591.624 us (23.61%)
          Average time: 912000.000 us
"""


def test_times_are_read_in_both_notations():
    assert parse(LONG_TASK) == [
        Entry("Task top Variant CPU", 2, Decimal(1_824_000), Decimal("430591.624"))
    ]


@pytest.mark.parametrize("text", [ONE_NODE, TWO_NODES], ids=["one node", "two nodes"])
def test_each_entry_is_read_under_its_own_heading(text):
    tasks, runtime, mapper = (parse(text, section) for section in ("Task", "Runtime", "Mapper"))
    assert len(tasks + runtime + mapper) == text.count("Invocations:")
    assert {entry.title.split()[0] for entry in tasks} == {"Task"}
    assert {entry.title.split()[0] for entry in runtime} == {"Meta-Task", "Runtime", "Profiler"}
    assert {entry.title.split()[0] for entry in mapper} == {"Mapper"}


def test_five_steps_add_and_divide_in_two_pieces():
    invocations = {entry.title: entry.invocations for entry in parse(ONE_NODE)}
    assert invocations["Task Legate Core Toplevel Task Variant Legate Core Toplevel Task"] == 1
    # A step has four operations on the plate, and one on two numbers.
    assert invocations["Task cupynumeric::BinaryOpTask Variant CPU_VARIANT"] == 5 * (4 * 2 + 1)


def test_objects_are_summed_over_the_logs():
    assert objects("Matched 5 objects\nMatched 70 objects\nSorting time ranges\n") == 75
    assert objects(TWO_NODES) > objects(ONE_NODE) > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [("Nothing to do\n", "no Task Statistics"), (LONG_TASK.replace("e6 us", " s"), "Task top")],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(BenchError, match=message):
        parse(text)


def test_only_the_order_may_differ():
    theirs = parse(ONE_NODE)
    first, *rest = theirs
    verify(theirs[::-1], theirs)
    nanosecond = Decimal("0.001")
    for change in (
        {"title": "Task other"},
        {"invocations": first.invocations + 1},
        {"total_us": first.total_us + nanosecond},
        {"running_us": first.running_us - nanosecond},
    ):
        with pytest.raises(BenchError, match=r"only tracewell has .*; only legion_prof has"):
            verify([first._replace(**change), *rest], theirs)
    with pytest.raises(BenchError, match=r"^only legion_prof has"):
        verify(rest, theirs)
    with pytest.raises(BenchError, match=r"^only tracewell has"):
        verify([first, *theirs], theirs)
    with pytest.raises(BenchError, match="nothing to compare"):
        verify([], [])
