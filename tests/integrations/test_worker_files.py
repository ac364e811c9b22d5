"""What a DataLoader's workers tell the process that started them."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

from datapipe.integrations.worker_files import WorkerFiles


def test_a_value_can_be_read_while_it_is_being_replaced():
    """Windows refuses to replace a file that is open, so this fails there if each value is a file of its own."""
    files, seen = WorkerFiles(), []
    files.write("step", [0] * 100, in_worker=False)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [files.write("step", [step] * 100, in_worker=False) for step in range(500)])
        while not writing.done():
            seen.append(files.read("step", in_worker=False))
        writing.result()
    assert seen == sorted(seen) and all(value == value[:1] * 100 for value in seen)
    assert (files.read("step", in_worker=False), files.read("other", in_worker=False)) == ([499] * 100, None)


def test_only_writing_makes_a_file_and_it_goes_with_its_owner(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    files = WorkerFiles()
    assert files.read("step", in_worker=False) is None and not list(tmp_path.iterdir())
    files.write("step", 1, in_worker=False)
    assert list(tmp_path.iterdir())
    del files
    assert not list(tmp_path.iterdir())
