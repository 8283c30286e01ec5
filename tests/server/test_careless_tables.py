"""Tables that are sent with a strange header, or with none."""

from encodings.aliases import aliases

import pytest

CHARSETS = [*sorted(set(aliases.values())), "undefined", "idna", "punycode", "unicode_escape", "é", "", "a" * 5000]
TABLE = b"pump,temperature,vibration,pressure,flow,hours_since_service\n+2AA-\\ud800\xff,70,3,5,120,900\n"


@pytest.mark.parametrize("body", [TABLE, TABLE.replace(b"\xff", b"")])
def test_no_charset_makes_the_service_fail(body, pump_server):
    for charset in CHARSETS:
        headers = {"Content-Type": f"text/csv; charset={charset}".encode(), "Accept": "text/csv"}
        response = pump_server.client.post("/predict?keep=*", content=body, headers=headers)
        assert response.status_code in (200, 422), charset


@pytest.mark.parametrize("query", ["", "?keep=*"])
@pytest.mark.parametrize("first", ["secret,secret,3,5,120,900", "7731,7731,7731,5,120,900"])
def test_a_table_without_a_header_does_not_get_its_values_back(first, query, pump_server):
    body = f"{first}\nA,70,3,5,120,900\n"
    response = pump_server.client.post(f"/predict{query}", content=body, headers={"Content-Type": "text/csv"})
    assert response.status_code == 422
    assert first.split(",")[0] not in response.text


def test_a_table_far_wider_than_the_model_is_refused_but_a_text_of_commas_is_read(pump_server):
    def answer(names, cells, rows=1, query=""):
        header, row = TABLE.split(b"\n")[0].decode(), "A,70,3,5,120,900"
        body = f"{header},{names}\n" + f"{row},{cells}\n" * rows
        return pump_server.client.post(f"/predict{query}", content=body, headers={"Content-Type": "text/csv"})

    def unused(count):
        return ",".join(f"u{at}" for at in range(count)), ",".join("1" * count)

    commas = "," * 300_000
    assert answer(*unused(9000)).status_code == answer("note", f'"{commas}\n{commas}"').status_code == 200
    too_wide = answer(*unused(300_000)), answer("note", "x," * 300_000), answer(*unused(300), 7000, "?keep=*")
    assert [response.json()["detail"][0]["type"] for response in too_wide] == ["too_many_columns"] * 3


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_whole_sheet_of_empty_rows_is_read_but_millions_are_refused(ending, pump_server):
    def answer(empty, count):
        body = ending.join([TABLE.split(b"\n")[0].decode(), "A,70,3,5,120,900", *[empty] * count])
        return pump_server.client.post("/predict", content=body, headers={"Content-Type": "text/csv"}).json()

    assert len(answer(",,,,,", 2**20 - 2)["predictions"]) == 1
    assert answer("", 2**21)["detail"][0]["type"] == "too_many_rows"
