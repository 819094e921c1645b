import pytest
from helpers import save

from leafseg import Classes
from leafseg.errors import DataError

CLEAN = """\
background: {value: 0, role: background}   # order gives the class id
leaf: {value: "#00b000", role: leaf}
锈病: {value: 2, role: lesion}
"""


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("role: lesion", "Role: Lesion").encode(),
        f"---\n\n{CLEAN}\n\n".encode(),
    ],
    ids=["clean", "bom", "utf-16", "crlf", "case", "blank lines"],
)
def test_the_file_reads_alike_however_it_was_saved(content):
    classes = Classes.of(save("classes.yaml", content))
    assert classes.names == ["background", "leaf", "锈病"]
    assert classes.roles == ["background", "leaf", "lesion"]
    assert [entry.values for entry in classes] == [("0",), ("#00b000",), ("2",)]


def test_only_plain_names_give_a_role():
    classes = Classes.of(["Background", "Leaves", "disease", "rust", "spot"])
    assert classes.roles == ["background", "leaf", "lesion", None, None]


@pytest.mark.parametrize("name", ["no", "null", "1", "a: b", "#x", "!!python/object", "[", "é *"])
def test_any_name_stays_text(name):
    classes = Classes.of({"leaf": {"value": 1}, name: {"value": ["#ff0000", 2]}})
    again = Classes.of(save("classes.yaml", classes.to_yaml()))
    assert again == classes and again[1].values == ("#ff0000", "2")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("leaf: {role: leaf}\nrust: {role: lession}", "Did you mean lesion"),
        ("leaf: {value: 1}\nLeaf: {value: 2}", "name the same class"),
        ("leaf: {value: 1}\nleaf: {value: 2}", "name the same class"),
        ("leaf: {value: #00b000}\nrust: {value: 2}", "need quotes"),
        ("leaf:\n  value: #00b000\nrust:\n  value: 2", "need quotes"),
        ("leaf: {colour: 1}\nrust: {}", "only value and role"),
        ("leaf: {value: 1}", "2 to 255"),
        ("", "one line for each class"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(DataError, match=cause):
        Classes.of(save("classes.yaml", text))


def test_every_class_has_its_own_colour():
    assert len(set(Classes.of([f"c{i}" for i in range(40)]).colours)) == 40
