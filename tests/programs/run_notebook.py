"""Runs a JSON list of cells in the named kernel, and prints a list of what each one showed."""

import json
import sys

from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

notebook = new_notebook(cells=[new_code_cell(source) for source in json.load(sys.stdin)])
NotebookClient(notebook, kernel_name=sys.argv[1], allow_errors=True, timeout=120).execute()
shown = [
    "".join(
        output.get("text") or f"{output.get('ename', '')}: {output.get('evalue', '')}\n"
        for output in cell.outputs
    )
    for cell in notebook.cells
]
print(json.dumps(shown))
