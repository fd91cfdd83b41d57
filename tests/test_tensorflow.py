"""Training steps recorded by TensorFlow's profiler. `fixtures/record_tensorflow.py` made them."""

from collections import Counter

import pytest

from reference import FIXTURES, assert_whole
from wire import every, one

pytestmark = pytest.mark.quick

PATH = FIXTURES / "tensorflow/train.xplane.pb"


def durations_in_picoseconds():
    """By the field numbers of XSpace.planes, XPlane.lines, XLine.events and XEvent.duration_ps."""
    lines = [line for plane in every(PATH.read_bytes(), 1) for line in every(plane, 3)]
    return [one(event, 3) for line in lines for event in every(line, 4)]


def test_every_event_is_kept(tracewell):
    durations = durations_in_picoseconds()
    [(count, total)] = tracewell(PATH).query("select count(*), sum(dur) from slice")
    assert count == len(durations)
    assert total == pytest.approx(sum(durations) / 1000, abs=count)
    assert_whole(tracewell(PATH))


def test_steps_enclose_their_annotations(tracewell):
    rows = tracewell(PATH).query(
        "select step.kind, step.name, arg(step.args, 'step_num'), arg(s.args, 'rows') "
        "from slice s join slice step on step.id = s.parent_id "
        "where s.name = 'load batch' order by s.ts"
    )
    assert [(kind, name.split()[0], number, batch) for kind, name, number, batch in rows] == [
        ("step", "train", number, "128") for number in "123"
    ]


def test_a_step_is_selected_by_its_own_number(tracewell):
    rows = tracewell(PATH, "--step", "3").query("select kind, arg(args, 'step_num') from slice")
    assert Counter(rows)["step", "3"] == Counter(kind for kind, _ in rows)["step"] == 1
