"""Whatever numbers a trainer reports, in whichever way, those numbers are read and no others."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from katib_collector.events import EventReader
from katib_collector.json_lines import JsonLinesReader
from tests.collector.event_bytes import scalar
from tests.collector.test_text import NO_EXPONENT, result, values

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

numbers = st.floats(-1e300, 1e300)
spelt = st.builds(format, numbers, st.sampled_from(["", "e", ".3E", "g", ".4f", "+"]))
BEFORE = ["", "epoch 3: ", "val_loss=7 ", "[acc=0.5, ", "\x1b[32m", "loss=8\r", "é, "]
AFTER = ["", " ", ", lr=1", "]", "\x1b[0m", "\r", " - val_loss=7", ";"]
FORMS = ["loss={}", "loss = {}", "loss=tensor({})", "loss=np.float32({})"]


# One form for each log: a first `loss = 1` above a curve of `loss=…` is a setting, and left out.
@seeded
@given(
    st.sampled_from(FORMS),
    st.lists(st.tuples(*map(st.sampled_from, (BEFORE, AFTER)), spelt), min_size=1),
)
def test_text_gives_each_number_as_it_was_printed(form, lines):
    output = "\n".join(before + form.format(n) + after for before, after, n in lines).encode()
    printed = [line[-1] for line in lines]

    assert values(output) == printed
    assert float(result(output).objective_value) == min(map(float, printed))


@seeded
@given(numbers)
def test_a_filter_with_no_exponent_still_gives_the_number(number):
    (found,) = values(f"loss={number!r}\n".encode(), filters=[NO_EXPONENT])

    assert float(found) == number


@seeded
@given(
    st.lists(st.tuples(numbers, st.booleans(), st.text())), st.sampled_from(["\n", "\r\n", "\r"])
)
def test_json_lines_give_each_number(rows, line_end):
    lines = (
        json.dumps({"note": note, "loss": str(n) if as_text else n}, ensure_ascii=False) + line_end
        for n, as_text, note in rows
    )
    reader = JsonLinesReader(["loss"])

    points = [point for byte in "".join(lines).encode() for point in reader.feed(bytes([byte]))]

    assert [float(point.value) for point in points] == [row[0] for row in rows]
    assert not reader.describe().warnings


@seeded
@given(st.lists(st.tuples(st.sampled_from(["loss", "loss_scale"]), st.integers(-(2**24), 2**24))))
def test_events_give_each_number_of_the_tag_with_its_step(events):
    data = b"".join(scalar(tag, n, step) for step, (tag, n) in enumerate(events))

    points = EventReader(["loss"]).feed("events.out.tfevents.1", data)

    expected = [(step, n) for step, (tag, n) in enumerate(events) if tag == "loss"]
    assert [(step, float(value)) for _, value, step, _ in points] == expected
