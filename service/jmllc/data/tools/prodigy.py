"""Prodigy writes a line for each question that it asked, with the `answer`."""

import math

from jmllc.data.tools.tool import Tool

PRODIGY = Tool(
    "Prodigy",
    signs=("_input_hash",),
    own_columns=("_*",),
    id_column="_input_hash",
    answer_column="answer",
    answers={"accept": 1, "accepted": 1, "reject": 0, "rejected": 0, "ignore": math.nan, "ignored": math.nan},
    list_column="accept",
)
