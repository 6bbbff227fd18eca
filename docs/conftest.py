import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def reader_folder(tmp_path, monkeypatch):
    """Run each page where its examples find the sample file, and may write their own."""
    shutil.copy(Path(__file__).with_name("orders.csv"), tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
