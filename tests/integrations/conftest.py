import pytest

from datapipe.cli.main import main


@pytest.fixture
def fixed_seed(monkeypatch):
    monkeypatch.setenv("DATAPIPE_SEED", "0")


@pytest.fixture
def pipe(capsysbinary):
    def run(*arguments, status=0):
        try:
            got = main(["pipe", *map(str, arguments)])
        except SystemExit as stop:
            got = stop.code
        output, errors = capsysbinary.readouterr()
        assert got == status, errors
        return (output, errors.decode()) if status else output

    return run
