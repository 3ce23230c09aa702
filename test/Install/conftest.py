import pytest
from installed import EXAMPLES, MINILM


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder with the files that the README names."""
    for path in (MINILM, EXAMPLES):
        (tmp_path / path.name).symlink_to(path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
