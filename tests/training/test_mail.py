"""Texts as they arrive: in HTML, under a banner, quoted in replies, or from a bot's template."""

import numpy as np
import pandas as pd
import pytest

import jmllc
from jmllc.model.cells import visible_text
from jmllc.model.explanation import explain
from jmllc.model.schema import Feature, Rows, Schema
from jmllc.training.split import near_copies
from tests.generated import tickets

pytestmark = pytest.mark.filterwarnings("ignore::jmllc.ReadingWarning")

OUTLOOK = (
    "<!DOCTYPE html><html><head><title>Re</title><style><!-- p.MsoNormal {{margin:0cm}} --></style>"
    "<!--[if gte mso 9]><xml><o:shapedefaults v:ext='edit'/></xml><![endif]--></head>"
    "<body lang=EN-GB><div class=WordSection1><p class=MsoNormal>{}<o:p>&nbsp;</o:p></p></div></body></html>"
)
BANNER = "CAUTION: This message came from outside. Do not click links or open attachments unless you know the sender."
STRANGERS = ["Meine Lieferung ist nicht angekommen", "Посылка так и не пришла", "Our lawyer will file a claim"]


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        (OUTLOOK.format("my <b>re</b>fund is <a href='x?a=1&b=2'>late</a>."), "my refund is late."),
        ("one<BR>two<table><tr><td nowrap>3</td><td>4</td></tr></table>", "one\ntwo\n3\n4"),
        ("<p><![if !supportLists]>1.<![endif]> caf&eacute; &amp; tea<script>f(1<2)</script></p>", "1. café & tea"),
        pytest.param(f"<p>&#{'9' * 5000};", f"&#{'9' * 5000};", id="no character"),
        ("Tom &amp; Jerry", "Tom & Jerry"),
        ('<p><a title="a > b">one</a><style/>two<STYLE>p {}</style> three<script>never closed', "one\ntwo three"),
        (
            "<p>a < b, i<n and List<String> from <ann@example.com></p>",
            "a < b, i<n and List<String> from <ann@example.com>",
        ),
        ("<details>Use `<br>` or\n```\n<div>x</div>\n```</details>", "Use `<br>` or\n```\n<div>x</div>\n```"),
        ("<p>if a<b and c>d, write &lt;p&gt;</p>", "if a<b and c>d, write <p>"),
        ("<p>don`t</p><p>can`t</p>", "don`t\ncan`t"),
        ("<!--[if !mso]><!--><p>shown</p><!--<![endif]-->", "shown"),
        ("<p>an arrow <!-- that is never closed", "an arrow <!-- that is never closed"),
    ],
)
def test_html_is_read_as_a_person_sees_it(written, seen):
    assert visible_text(written) == seen


@pytest.mark.parametrize(
    "text",
    [
        "if (a<b && c>d)  {\n  x;\n}",
        "#include <stdio.h>",
        "<dependency>x</dependency>",
        "AT&T <3",
        "why is <div> empty",
    ],
)
def test_code_and_comparisons_are_left_alone(text):
    assert visible_text(text) == text


def test_a_text_gets_the_same_answer_with_or_without_markup(tmp_path):
    table = tickets(120)
    plain = jmllc.train(table, labels="tags")
    jmllc.train(table.assign(text=table.text.map(OUTLOOK.format)), labels="tags", store=tmp_path)
    marked, later = jmllc.load(tmp_path), tickets(30, seed=1).text
    expected = plain.decision_function(later.tolist())
    for texts in (later, later.map(OUTLOOK.format)):
        np.testing.assert_allclose(marked.decision_function(texts.tolist()), expected, atol=1e-5)
        assert not marked.score(marked.rows(texts.tolist())).unfamiliar.any()
    explained = [explain(marked, marked.rows([text]), None, 5) for text in (later[0], OUTLOOK.format(later[0]))]
    assert explained[0] == explained[1]


@pytest.mark.parametrize("share", [1, 0.6])
@pytest.mark.parametrize("form", [f"{BANNER}\n\n{{}}", f"{{}} {BANNER}", f"{BANNER.replace('.', ' now.') * 7} {{}}"])
def test_a_banner_does_not_make_strangers_familiar(form, share):
    table = tickets(200)
    table.loc[: 200 * share, "text"] = table.text.map(form.format)
    model = jmllc.train(table, labels="tags", kernel="linear")
    for dress in (form.format, str):
        assert model.score(model.rows(list(map(dress, STRANGERS)))).unfamiliar.all()
        assert model.score(model.rows(list(map(dress, tickets(100, seed=1).text)))).unfamiliar.mean() < 0.05


def sentences(random, count, length=14):
    words = ["".join(letters) for letters in random.choice(list("abdeiklmnorstu"), (300, 5))]
    return [" ".join(some) for some in random.choice(words, (count, length))]


def wrapped_quote(text):
    words = text.split()
    return "\n".join("> " + " ".join(words[at : at + 4]) for at in range(0, len(words), 4))


COPIES = {
    "quoted": lambda text, own: f"{own}\nOn Monday they wrote:\n{wrapped_quote(text)}",
    "resent": lambda text, own: f"RE: {text.upper()}!",
    "template": lambda text, own: f"{text[:35]} {own[:5]} #{len(own) * ord(own[0])}{text[35:]}",
}


@pytest.mark.parametrize("banner", ["", f"{BANNER * 3} "])
@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_near_copies_and_no_others_are_found(random, copy, banner):
    originals, own = sentences(random, 100), iter(sentences(random, 150, 25))
    texts = originals + [copy(text, next(own)) for text in originals[:50] * 3]
    rows = Rows(np.zeros((250, 0)), np.array([[banner + text] for text in texts], object))
    assert near_copies(Schema([Feature("text", "text")]), rows).tolist() == [*range(100), *list(range(50)) * 3]


def test_a_short_text_is_found_where_it_is_quoted():
    texts = [
        "cancel my card",
        "Any news?\n> Cancel my card",
        "Hello?\n-----Original Message-----\ncancel my card",
        "how do I cancel my card abroad",
        "Any news?\n> refund",
        "Still waiting.\n> refund",
        "Thanks",
        "my parcel is late\nThanks",
        *"abcdefgh",
    ]
    rows = Rows(np.zeros((len(texts), 0)), np.array(texts, object)[:, None])
    assert near_copies(Schema([Feature("text", "text")]), rows)[:8].tolist() == [0, 0, 0, 3, 4, 4, 6, 7]


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
def test_copies_of_texts_with_random_tags_promise_nothing(random, copy):
    originals, own = sentences(random, 60), iter(sentences(random, 180, 4))
    texts = originals + [copy(text, next(own)) for text in originals * 3]
    card = jmllc.train(pd.DataFrame({"text": texts, "tags": [*random.choice(list("abc"), 60)] * 4}), labels="tags").card
    assert "near copies held out together" in card["estimate"]["method"]
    assert card["estimate"]["measures"]["micro_f1"] < 0.6
    assert card["promise"]["overall"][0]["accepted"] == 0


@pytest.mark.parametrize("bots", [60, 400])
def test_a_first_batch_has_one_of_a_bots_tickets(random, bots):
    made = [f"[bot] Build #{number} failed on node-{number % 7}. See the log." for number in random.choice(9999, bots)]
    pool = pd.DataFrame({"text": made + sentences(random, 100)})
    assert (jmllc.next_rows(None, pool, 10).index < bots).sum() == 1
