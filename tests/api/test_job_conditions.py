import pytest

from katib_api.jobs.end_conditions import ConditionError, compile_condition

RUNNING = {"type": "Running", "status": "False", "tries": 2, "tags": ["a", "b"]}
SUCCEEDED = {"type": "Succeeded", "status": "True", "reason": "a.b|c)", "final": True}
STATUS = {"phase": "Succeeded", "succeeded": 1, "conditions": [RUNNING, SUCCEEDED], "a.b": {"c": 1}}


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ('status.conditions.#(type=="Succeeded")#|#(status=="True")#', SUCCEEDED),
        ('status.conditions.#(type=="Running")#|#(status=="True")#', None),
        ('status.conditions.#(type=="Running")#|#(status=="False")#', RUNNING),
        ('status.conditions.#(type=="Failed")#|#(status=="True")#', None),
        ('status.[@this].#(phase=="Succeeded")#', STATUS),
        ('status.[@this].#(phase=="Failed")#', None),
        ("status.[@this].#(succeeded>=1)", STATUS),
        (' status.conditions.#( type = "Succeeded" )\n', SUCCEEDED),
        ('status.conditions.#[type=="Succeeded"]#', SUCCEEDED),
        ("status.conditions.#(type!=Running)", SUCCEEDED),
        ('status.conditions.#(reason=="a.b|c)")', SUCCEEDED),
        ('status.conditions.#(type%"Succ*")', SUCCEEDED),
        ('status.conditions.#(type!%"Runnin?")', SUCCEEDED),
        ("status.conditions.#(tries<10)", RUNNING),
        ("status.conditions.#(tries>2)", None),
        ("status.conditions.#(final==true)", SUCCEEDED),
        ("status.conditions.#(reason)", SUCCEEDED),
        ('status.conditions.#(tags.#(=="b"))#', RUNNING),
        ("status.conditions.1", SUCCEEDED),
        ("status.conditions.2", None),
        (r"status.a\.b", {"c": 1}),
        # A dot goes into each match; a pipe takes them as one array.
        ("status.conditions.#(type)#.0", None),
        ("status.conditions.#(type)#|0", RUNNING),
        ('status.conditions.#.type|#(=="Succeeded")#', {}),
        ("status.phase", None),
        ("status.conditions.#", None),
    ],
)
def test_match(expression, found):
    condition = compile_condition(expression)
    assert condition.match({"status": STATUS}) == found
    assert condition.match({}) is None


@pytest.mark.parametrize(
    "expression",
    [
        "",
        "status..conditions",
        "status.phase == Succeeded",
        'status.conditions.#(type=="Failed"',
        "status.conditions.#(type=='Failed')",
        'status.conditions.#(type=="Failed" && status=="True")',
        'status.conditions[?(@.type=="Failed")]',
        "status.conditions.@reverse",
        "status.cond*",
        "status.{phase}",
        "[" * 50 + "a" + "]" * 50,
        "[@this,@this]." * 30 + "a",
    ],
)
def test_refused(expression):
    with pytest.raises(ConditionError):
        compile_condition(expression)
