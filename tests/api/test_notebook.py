"""The example notebook, and what a notebook shows, in a real Jupyter kernel."""

import shutil

import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from PIL import Image
from scipy import ndimage
from support import ROOT

ENDLESS = """
import os, signal, threading
text = '''
params.last = 0
buffers.x = { dtype = "int64", shape = 1, output = true }
tasks = [{ name = "count", for = "t in count()", until = "x[0] == last", body = [{ compute = "x += 1" }] }]
'''
counter = pipeline.loads(text)
assert counter.run(params={"last": 3})["x"] == [3]
threading.Timer(2.5, os.kill, (os.getpid(), signal.SIGINT)).start()
counter.run(params={"last": -1})
"""
MORE = ["pipeline.load({'tasks': [{'compute': 'y = z'}]})", ENDLESS, "counter.run(params={'last': 5})['x'].tolist()"]


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    shutil.copytree(ROOT / "specs" / "data", folder / "data")
    notebook = nbformat.read(ROOT / "specs" / "explore.ipynb", 4)
    notebook.cells += map(nbformat.v4.new_code_cell, MORE)
    return folder, notebook


def test_the_notebook(executed, off_the_gpu):
    folder, notebook = executed
    NotebookClient(notebook, timeout=600, allow_errors=True).execute(cwd=folder)
    *example, mistake, interrupted, again = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]

    assert [[each.output_type for each in outputs if each.output_type != "display_data"] for outputs in example] == [
        ["execute_result"]
    ] * 6
    shown = [outputs[-1].data for outputs in example]
    assert "sigma" in shown[1]["text/html"] and "image/png" in shown[3] and "image/svg+xml" in shown[4]
    table = pd.read_csv(folder / "out" / "explore.csv").query("name == 'coins' and sigma == 2")
    smooth = ndimage.gaussian_filter(np.asarray(Image.open(folder / "data" / "coins.png")), 2)
    labels, _ = ndimage.label(ndimage.white_tophat(smooth, 81) > 50)
    assert table.area.tolist() == np.bincount(labels.ravel())[1:].tolist()

    assert mistake[0].traceback[0].startswith("SpecError: <dict> tasks[0].compute") and len(mistake[0].traceback) < 4
    assert [each.get("ename", each.output_type) for each in interrupted] == ["display_data", "KeyboardInterrupt"]
    assert again[0].data["text/plain"] == "[5]"
