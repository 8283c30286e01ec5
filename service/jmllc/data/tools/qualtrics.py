"""Qualtrics puts up to two more rows under its header: the questions, and their ids."""

from jmllc.data.tools.tool import Tool

# Its own columns, and what stands under each in the row of questions.
TITLES = {
    "StartDate": "Start Date",
    "EndDate": "End Date",
    "IPAddress": "IP Address",
    "RecordedDate": "Recorded Date",
    "ResponseId": "Response ID",
    "RecipientEmail": "Recipient Email",
    "DistributionChannel": "Distribution Channel",
    "UserLanguage": "User Language",
}


def _is_header(header: list[str], row: list[str]) -> bool:
    if row[0].startswith('{"ImportId"') or (
        row[0] != header[0] and row[0] in ("Response ID", "ResponseID", "Start Date")
    ):
        return True
    return any(TITLES.get(name) == cell for name, cell in zip(header, row, strict=False))


def _more_header_rows(header: list[str], below: list[list[str]]) -> int | None:
    return max((count for count, row in enumerate(below[:2], 1) if _is_header(header, row)), default=None)


QUALTRICS = Tool(
    "Qualtrics",
    more_header_rows=_more_header_rows,
    signs=("ResponseId",),
    own_columns=("ResponseId",),
    doubtful_columns=(
        *TITLES,
        "Status",
        "Progress",
        "Duration (in seconds)",
        "Finished",
        "LocationLatitude",
        "LocationLongitude",
    ),
    id_column="ResponseId",
)
