"""Tables inside text, as tools return them: a column's heading is the key of the cells under it."""

import re
from collections.abc import Iterator

from uaef_pipeline.privacy.keys import KeyRules
from uaef_pipeline.privacy.view import Span, View

_HEADING = re.compile(r"^[ |]{0,4}[\w*][\w *]{0,40}+([|,;\t])[\w *|,;\t]{1,1000}+\r?\n", re.MULTILINE)
_LINE = re.compile(r'[^\n"]*+(?:(?<=[,;])"[^\n"]*+"[^\n"]*+)*+')


def in_tables(view: View, keys: KeyRules) -> Iterator[Span]:
    """Markdown, CSV and tab-separated rows, for as long as they have as many cells as the heading."""
    shape, position = view.shape, 0
    while "\n" in shape and (heading := _HEADING.search(shape, position)):
        separator, position = heading[1], heading.end()
        names = [name.strip(" *\r\n") for name in heading[0].split(separator)]
        if not any(map(keys.kind_of, names)):
            continue
        cell = re.compile(rf'(?:^|[{separator}])(?:"(?P<quoted>[^"]*)"|(?P<bare>[^"{separator}]*))')
        while (line := _LINE.match(shape, position)) and line[0]:
            # The space keeps an empty first cell from being skipped.
            cells = list(cell.finditer(f" {line[0]}"))
            if len(cells) != len(names):
                break
            for name, one in zip(names, cells, strict=True):
                start, end = one.span(one.lastgroup or 0)
                if span := keys.span_of_value(name, view, position + max(0, start - 1), position + end - 1):
                    yield span
            position = line.end() + 1
