"""A timeline of tasks and an actor. `fixtures/record_ray.py` made it."""

import pytest

from reference import FIXTURES, Reference, assert_same_slices, assert_whole, slice_totals

pytestmark = pytest.mark.quick

PATH = FIXTURES / "ray/timeline.json.gz"


def test_every_slice_is_kept_on_its_worker(tracewell):
    assert_same_slices(tracewell(PATH), Reference.read(PATH).slices())
    assert_whole(tracewell(PATH))


def test_tasks_are_told_from_their_phases(tracewell):
    tasks = slice_totals(tracewell(PATH), "kind = 'task'")
    counts = {name: count for name, (count, _) in tasks.items()}
    assert counts == {"__main__.square": 4, "__init__": 1, "add": 2}


def test_each_task_encloses_its_execution(tracewell):
    rows = tracewell(PATH).query(
        "select task.kind, count(*) from slice s join slice task on task.id = s.parent_id "
        "where s.name = 'task:execute' group by 1"
    )
    assert rows == [("task", 7)]
