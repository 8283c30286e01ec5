"""When two names are probably one."""

import re
from unicodedata import normalize


def likeness(name: str) -> str:
    """What stays of a name when letter case, spacing, Unicode form and a full stop are set aside."""
    text = " ".join(re.sub("[\u200b-\u200d\ufeff\xad]", "", normalize("NFKC", name)).casefold().split())
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])| ?(?=[/&:])|(?<=[/&:]) |\.$", "", text)
