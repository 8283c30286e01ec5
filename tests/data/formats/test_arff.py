import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jmllc.data.files import File
from jmllc.data.formats import open_table
from jmllc.data.table import Purpose
from jmllc.errors import InputError
from jmllc.model.reading import Dialect
from tests.data.examples import label_sets, moment, read, types, values
from tests.support import refused

QUIRKS = r"""% A comment
@RELATION 'quirks: -C 2' % another

@attribute a{0,1}
@ATTRIBUTE	"b 50%"	{1, 0}
@attribute 'it\'s' REAL % trailing
@attribute colour {'dark, red', blue, '?'}
@attribute note string
@attribute day date "dd/MM/yyyy HH:mm"
@data
1,0,1.5,blue,'50% \"off\"\n',"02/01/2025 10:30" % trailing
0	1	?	'?'	plain	?
{}
{0 1, 1 0, 2 -2e1, 3 ?, 4 'a, b'}
"""
PLAIN = "@relation '{}'\n@attribute a {{0,1}}\n@attribute b {{0,1}}\n@attribute c {{0,1}}\n@data\n1,0,1\n0,1,0\n"


def test_quirks(write):
    dataset = read(write(QUIRKS, "data.arff"))
    assert types(dataset) == {"it's": "number", "colour": "category", "note": "category", "day": "date"}
    assert label_sets(dataset) == [["a"], ["b 50%"], ["b 50%"], ["a"]]
    assert values(dataset, "it's") == [1.5, None, 0, -20]
    assert values(dataset, "colour") == ["blue", "?", "dark, red", ""]
    assert values(dataset, "note") == ['50% "off"', "plain", "", "a, b"]
    assert values(dataset, "day") == [moment("2025-01-02T10:30"), None, 0, 0]
    assert dataset.sample.rows.numbers.format == "csr"


@pytest.mark.parametrize(("relation", "names"), [("r: -C 2", ["a", "b"]), ("r: -C -2 -split 50", ["b", "c"])])
def test_meka(write, relation, names):
    assert read(write(PLAIN.format(relation), "data.arff")).label_names == names


@pytest.mark.parametrize("xml", ["set.xml", "set-train.xml", "other.xml"])
def test_nested_mulan_xml_outranks_meka(write, xml):
    nested = '<labels xmlns="http://mulan.sourceforge.net/labels"><label name="c"><label name="b"/></label></labels>'
    path, beside = write(PLAIN.format("r: -C 1"), "set-train.arff.gz"), write(nested, xml)
    assert read(path, str(beside) if xml == "other.xml" else None).label_names == ["b", "c"]


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ('<labels><label name="z"/></labels>', "not columns here: 'z'"),
        ("<labels>", "cannot read the label file"),
        ('<?xml version="1.0" encoding="nonsense"?><labels/>', "cannot read the label file"),
    ],
)
def test_faulty_xml(write, xml, message):
    write(xml, "data.xml")
    with refused(message):
        read(write(PLAIN.format("r"), "data.arff"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,0", "has 2 values, but there are 3"),
        ("1,2,0", "column 'b': '2' is not among"),
        ("{3 1}", "from 0 to 2"),
        ("{0 1, 0 1}", "distinct"),
        ("{0 1", "must end with }"),
        ("1,'0,1", "check its quotes"),
        ("1,0,1,{2}", "row weights"),
    ],
)
def test_faulty_rows(write, row, message):
    with refused(f"line 8.*{message}"):
        read(write(PLAIN.format("r: -C 1") + row, "data.arff"))


@pytest.mark.parametrize(
    ("text", "message"),
    [("@relation r\n", "no @data"), ("@relation r\n@attribute a relational\n@data\n", "line 2: the type 'relational'")],
)
def test_faulty_headers(write, text, message):
    with refused(message):
        read(write(text, "data.arff"))


WORDS = st.text("ab é,%'\"\\{}?@\t\n", min_size=1, max_size=5)


@st.composite
def documents(draw):
    """An ARFF text, and the columns that it stands for."""

    def token(value):
        if not isinstance(value, str):
            return "?" if value is None else repr(value)
        quote = draw(st.sampled_from(["'", '"', ""] if value.isalpha() else ["'", '"']))
        escapes = {"\\": "\\\\", "\n": "\\n", "\t": "\\t", quote: "\\" + quote}
        return quote + "".join(escapes.get(letter, letter) for letter in value) + quote

    size, lines, columns, omitted = draw(st.integers(1, 5)), ["@relation r"], {}, []
    for name in draw(st.lists(WORDS, min_size=1, max_size=4, unique=True)):
        choices = draw(st.lists(WORDS, min_size=1, max_size=3, unique=True))
        kind, cells, default = draw(
            st.sampled_from(
                [
                    ("numeric", st.floats(-1e9, 1e9), 0),
                    ("string", WORDS, ""),
                    ("{" + ", ".join(map(token, choices)) + "}", st.sampled_from(choices), choices[0]),
                ]
            )
        )
        lines.append(f"@attribute {token(name)} {kind}")
        columns[name] = draw(st.lists(cells | st.none(), min_size=size, max_size=size))
        omitted.append(default)
    lines.append("@data")
    for row in zip(*columns.values(), strict=True):
        if draw(st.booleans()):
            lines.append(draw(st.sampled_from([",", " , ", "\t", ",\t"])).join(map(token, row)))
        else:
            lines.append("{" + ",".join(f"{at} {token(v)}" for at, v in enumerate(row) if v != omitted[at]) + "}")
    return "".join(line + draw(st.sampled_from(["\n", "\r\n", " % it's\n", "\n\n"])) for line in lines), columns


@settings(max_examples=150)
@given(documents())
def test_what_is_written_is_read_back(document):
    text, columns = document
    table = open_table(File("data.arff", text.encode()), Dialect(), Purpose())
    [chunk] = table.chunks()
    assert [(name, chunk.column(name).to_pylist()) for name in table.names] == list(columns.items())


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, len(QUIRKS)), st.integers(0, 8), WORDS | st.text("019-\0", max_size=3))))
def test_damage_gives_only_our_own_error(write, damage):
    text = QUIRKS
    for at, length, replacement in damage[:3]:
        text = text[:at] + replacement + text[at + length :]
    with contextlib.suppress(InputError):
        assert read(write(text, "data.arff")).size >= 2
