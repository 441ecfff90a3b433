"""A workbook's sheets as CSV text, so that they are read as any other table is."""

import csv
import io
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from trafficlib.files.find import Source


def worksheets(source: Source) -> list[str]:
    content = source.load()
    if b"[Content_Types].xml" not in content.getvalue() and content.getvalue()[:2] == b"PK":
        return []  # some other zip archive, such as an array
    try:
        book = CalamineWorkbook.from_filelike(content)
        pages = [
            book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            for name in book.sheet_names
        ]
    except CalamineError as error:
        if source.name.lower().endswith((".xlsx", ".xls")):
            raise source.error(f"is a damaged workbook ({error}).") from None
        return []  # another kind of office document
    texts = []
    for rows in pages:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(map(_cell_text, row) for row in rows)
        texts.append(text.getvalue())
    return texts


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    return " ".join(str(cell).split())
