"""Names that were probably meant to be one name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from jmllc.errors import listed


def lookalike_warning(what: str, names: Iterable[str]) -> list[str]:
    """They are not merged, since `US` and `us` can be two things."""
    spellings = defaultdict(list)
    for name in names:
        spellings[re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])|\.$", "", normalize("NFKC", name).casefold())].append(name)
    twins = [name for alike in spellings.values() if len(alike) > 1 for name in alike]
    problem = f"These {what} differ only in letter case, spacing or a full stop, and are kept apart: {listed(twins)}."
    return [problem] if twins else []
