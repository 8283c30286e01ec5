"""The text that a reader of an HTML mail or post sees. Code, and a plain `a < b`, are left as they are."""

import re
from html.parser import HTMLParser

_HIDDEN = "script|style|title|xml"
_INLINE = "abbr|big|cite|code|del|em|font|ins|kbd|label|mark|small|span|strike|strong|sub|sup|tt|wbr|a|b|i|q|s|u"
_BLOCKS = (
    "area|article|aside|base|blockquote|body|br|button|caption|center|col|colgroup|dd|details|div|dl|dt|figcaption|"
    "figure|footer|form|h[1-6]|head|header|hr|html|iframe|img|input|li|link|main|map|meta|nav|noscript|ol|p|path|"
    "picture|pre|section|source|summary|svg|table|tbody|td|tfoot|th|thead|tr|ul|video"
)
_NAME = rf"(?:{_HIDDEN}|{_INLINE}|{_BLOCKS}|[a-z]\w*+:[a-z]\w*+)"  # Office gives its own tags a prefix, as in <o:p>.
# A tag of one letter needs an attribute with a value, so that `a<b and c>d` has none.
_TAG = rf"(?!\w\s++(?![\w:-]++\s*=|/?>))/?{_NAME}(?:\s[^<>]*+|/)?>"
_CODE = r"```.*?```|(?<![\w`])`[^`\n]++`"  # as Markdown writes it
_SIGN_OF_HTML = re.compile(
    rf"</{_NAME}\s*>|<(?:br|hr|p|li)\s*/?>|<{_NAME}\s+[\w:-]+=|<!--|&(?:nbsp|amp|quot|lt|gt|#\d+);", re.IGNORECASE
)
_COMMENT_OR_TEXT = re.compile(
    rf"(<!--.*?-->|<!(?:doctype|\[if|\[endif)[^<>]*+>|<\?xml[^<>]*+>)|<!--.*|{_CODE}|<(?!{_TAG})",
    re.IGNORECASE | re.DOTALL,
)
_NO_CHARACTER = re.compile(r"&(?=#\d{8})")  # The parser would fail on a number of thousands of digits.


class _TextCollector(HTMLParser):
    """Keeps what a browser shows, with a line break wherever a block starts or ends."""

    hidden, inline = frozenset(_HIDDEN.split("|")), frozenset(_INLINE.split("|"))

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.hidden_by: str | None = None

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in self.hidden:
            self.hidden_by = self.hidden_by or tag
        elif tag not in self.inline:
            self.parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == self.hidden_by:
            self.hidden_by = None
        elif tag not in self.inline:
            self.parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self.hidden_by:
            self.parts.append(data)


def _escaped(match: re.Match[str]) -> str:
    is_comment = match[1] is not None
    return "" if is_comment else match[0].replace("<", "&lt;")


def visible_text(text: str) -> str:
    """Return a text without its HTML tags, comments and style sheets. A text that is not HTML comes back unchanged."""
    if ("<" not in text and "&" not in text) or not _SIGN_OF_HTML.search(text):
        return text
    collector = _TextCollector()
    collector.feed(_COMMENT_OR_TEXT.sub(_escaped, _NO_CHARACTER.sub("&amp;", text)))
    collector.close()
    lines = (" ".join(line.split()) for line in "".join(collector.parts).splitlines())
    return "\n".join(filter(None, lines))
