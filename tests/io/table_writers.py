"""Writers of a DataFrame in the dialects of Windows, Excel, R, pandas and European locales."""

import csv

import pandas as pd


def _create_text_writer(transform_text=lambda text: text, encoding="utf-8", **csv_options):
    def write_text(frame, directory):
        default_options = {"index": False, "na_rep": "NA", "lineterminator": "\n"}
        text = frame.to_csv(**default_options | csv_options)
        path = directory / "table.txt"
        path.write_bytes(transform_text(text).encode(encoding))
        return path

    return write_text


def _create_r_writer(**csv_options):
    write_text = _create_text_writer(index=True, quoting=csv.QUOTE_NONNUMERIC, **csv_options)
    return lambda frame, directory: write_text(
        frame.set_axis([str(row_index + 1) for row_index in range(len(frame))]), directory
    )


def _write_ids_as_row_names(frame, directory):
    write_text = _create_text_writer(
        index=True, index_label=False, sep=" ", quoting=csv.QUOTE_NONNUMERIC
    )
    return write_text(frame.set_index(frame.columns[0]), directory)


def _write_gzip(frame, directory):
    path = directory / "table.tsv.gz"
    frame.to_csv(path, sep="\t", index=False)
    return path


def _write_workbook(frame, directory):
    path = directory / "table.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"Read me": ["Wave 2"]}).to_excel(workbook, sheet_name="Cover", index=False)
        frame.to_excel(workbook, sheet_name="Data", index=False, startrow=2)
    return path


def _add_spreadsheet_title(text):
    padding = "," * text.split("\n")[0].count(",")
    return f'"Study 12, wave 2"{padding}\n{padding}\n{text}{padding}\n'


TABLE_WRITERS = {
    "comma": _create_text_writer(),
    "tab": _create_text_writer(sep="\t"),
    "space": _create_text_writer(sep=" "),
    "aligned": _create_text_writer(lambda text: text.replace(",", "   ").replace("\n", " \n  ")),
    "tabs and spaces": _create_text_writer(
        lambda text: text.replace(",", " ", 1).replace(",", "\t").replace("\t", " \t")
    ),
    "padded": _create_text_writer(lambda text: text.replace(",", " , ")),
    "windows": _create_text_writer(encoding="utf-8-sig", lineterminator="\r\n", na_rep=""),
    "old mac": _create_text_writer(lineterminator="\r"),
    "european": _create_text_writer(sep=";", decimal=",", na_rep=""),
    "european tab": _create_text_writer(sep="\t", decimal=","),
    "european space": _create_text_writer(sep=" ", decimal=","),
    "european quoted": _create_text_writer(decimal=","),
    "excel sep line": _create_text_writer(lambda text: "sep=;\n" + text, sep=";"),
    "title": _create_text_writer(lambda text: "Exported on 5 May, by the lab\n\n" + text),
    "title over spaces": _create_text_writer(lambda text: "Wave 2 export\n" + text, sep=" "),
    "spreadsheet title": _create_text_writer(_add_spreadsheet_title),
    "comments": _create_text_writer(lambda text: "## made by a script\n# wave 2\n" + text),
    "empty rows": _create_text_writer(lambda text: text.replace("\n", "\n\n,,\n", 5)),
    "trailing separators": _create_text_writer(lambda text: text.replace("\n", ",,\n")),
    "pandas": _create_text_writer(index=True, na_rep=""),
    "R write.csv": _create_r_writer(),
    "R write.csv2": _create_r_writer(sep=";", decimal=","),
    "R write.table": _create_r_writer(sep=" ", index_label=False),
    "R row names": _write_ids_as_row_names,
    "gzip": _write_gzip,
    "xlsx": _write_workbook,
}
