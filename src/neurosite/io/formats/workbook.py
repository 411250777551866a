"""Read Excel workbooks as rows of text."""

from pathlib import Path

from neurosite.io import size_limits

TextRows = list[list[str]]


def format_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def read_visible_sheets(path: Path) -> dict[str, TextRows]:
    """Return the rows of each visible sheet, by title. Hidden sheets are ignored."""
    with size_limits.translate_read_errors(path, "an Excel workbook"):
        size_limits.check_unpacked_size(path, size_limits.MAX_TABLE_BYTES)
        # A cell such as =1+1 has no stored result unless a spreadsheet program saved the file.
        results = _read_sheet_rows(path, data_only=True)
        formula_sheets = _read_sheet_rows(path, data_only=False)
    sheets = {}
    for name, rows in results.items():
        width = max(map(len, rows), default=0)
        size_limits.check_limit(path, width * len(rows), size_limits.MAX_TABLE_CELLS, "cells")
        sheets[name] = [
            [(result or formula).strip() for result, formula in zip(row, formulas, strict=True)]
            + [""] * (width - len(row))
            for row, formulas in zip(rows, formula_sheets[name], strict=True)
        ]
    return sheets


def _read_sheet_rows(path: Path, *, data_only: bool) -> dict[str, TextRows]:
    import openpyxl

    sheets: dict[str, TextRows] = {}
    cell_count = 0
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=data_only).worksheets:
            if sheet.sheet_state != "visible":
                continue
            sheet.reset_dimensions()  # the stated size is often wrong
            rows = sheets[sheet.title] = []
            for row in sheet.iter_rows():
                cell_count += len(row) + 10
                size_limits.check_limit(
                    path, cell_count, size_limits.MAX_TABLE_CELLS, "cells or more"
                )
                # A stored empty result becomes a space, so that its formula does not replace it.
                rows.append([format_cell(c.value) or " " * (c.data_type == "str") for c in row])
    return sheets
