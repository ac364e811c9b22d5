import itertools
import traceback

import pytest

import datapipe as dp
from tests.remote.helpers import OPTIONS, converted_by_a_new_process, first_batches, scores

MIB = 1 << 20
DATA = "hf://datasets/us/data"


@pytest.fixture
def path(hub, encoded):
    (path := hub.commit() / "a.binpack").write_bytes(encoded("binpack", 3 * MIB))
    return path


def link(hub, name):
    return f"{hub.url}/datasets/us/data/resolve/main/{name}?download=true"


@pytest.mark.parametrize("redirects", [True, False])
def test_batches_and_states_are_those_of_a_local_copy(redirects, hub, path):
    hub.redirects = redirects
    assert first_batches(f"{DATA}/a.binpack") == first_batches(link(hub, "a.binpack")) == first_batches(path)


def test_the_hub_is_asked_once_for_a_file_once_for_its_seal_and_once_when_the_signature_expires(hub, path):
    blocks = dp.read(f"{DATA}/a.binpack", threads=2)
    assert hub.requests == {"api": 0, "resolvers": 2}
    hub.signature += 1
    assert b"".join(block.score.tobytes() for block in blocks) == scores(path)
    assert hub.requests == {"api": 0, "resolvers": 3}


@pytest.mark.parametrize("by_link", [False, True])
def test_a_run_keeps_to_the_commit_that_it_began_with(by_link, hub, path, encoded):
    url = link(hub, "a.binpack") if by_link else f"{DATA}/a.binpack"
    blocks = dp.read(url, threads=2)
    (newer := hub.commit() / "a.binpack").write_bytes(encoded("binpack"))
    hub.signature += 1
    assert b"".join(block.score.tobytes() for block in blocks) == scores(path)
    assert scores(url) == scores(newer)
    assert scores(f"{DATA}@{path.parent.name}/a.binpack") == scores(path)


def test_a_seal_on_the_hub_is_verified(path, command):
    command("check", "--seal", path)
    assert "matches its seal" in command("check", f"{DATA}/a.binpack")[1]


def test_patterns_and_folders_name_the_datasets_files(hub, encoded):
    commit = hub.commit()
    names = ["a.bin", "run [1]/b #1.bin", "run [1]/c.bin", "run2/deep/d.bin"]
    for name in names:
        (commit / name).parent.mkdir(parents=True, exist_ok=True)
        (commit / name).write_bytes(encoded("bin"))
    for pattern, wanted in [("", names[:1]), ("run [1]/", names[1:3]), ("run*/*.bin", names[1:3]), ("**/*.bin", names)]:
        assert dp.Source(f"{DATA}/{pattern}").paths() == [f"{DATA}/{name}" for name in wanted]
    assert scores(f"{DATA}@main/run [1]/") == scores(commit / "a.bin") * 2


def test_the_token_goes_to_the_hub_alone(hub, path, server, monkeypatch):
    hub.token = "hf_hush"
    monkeypatch.setenv("HF_TOKEN", hub.token)
    other = f"{server.url}/{path.parent.name}/a.binpack"
    assert scores([f"{DATA}/*.binpack", link(hub, "a.binpack"), other]) == scores(path) * 3
    assert not hub.storage.credentials and not server.credentials


@pytest.mark.parametrize("token", ["", "hf_hush"])
def test_a_refusal_is_an_error_at_once_that_says_what_to_set(token, hub, path, monkeypatch):
    hub.token = "hf_other"
    monkeypatch.setenv("HF_TOKEN", token)
    urls = [f"{DATA}/a.binpack", f"{DATA}/*.binpack", link(hub, "a.binpack"), "hf://datasets/us/private/a.binpack"]
    for url in urls:
        with pytest.raises(dp.DataError, match=r"answers 40[13] .*set HF_TOKEN") as caught:
            dp.read(url)
        assert "hush" not in "".join(traceback.format_exception(caught.value))
    assert sum(hub.requests.values()) == len(urls)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        (f"{DATA}/none.bin", "Entry not found"),
        (f"{DATA}/none/", "Entry not found"),
        (f"{DATA}@none/a.binpack", "Invalid rev id"),
        (DATA, "is a folder"),
        ("hf://a.binpack", "namespace/name"),
    ],
)
def test_a_wrong_name_is_explained(url, words, path):
    with pytest.raises(dp.DataError, match=words):
        dp.read(url)


@pytest.mark.parametrize("name", ["a.binpack", "*.binpack"])
def test_the_hubs_limit_is_waited_out(name, hub, path, monkeypatch):
    monkeypatch.setenv("DATAPIPE_RETRY_SECONDS", "0.9")
    waits = iter([1])
    hub.wait = lambda: next(waits, 0)
    with pytest.warns(dp.DataWarning, match="asks for a wait of 1 s") as shown:
        assert scores(f"{DATA}/{name}") == scores(path)
    assert len(shown) == 1


def test_forty_files_on_eight_ranks_start_within_the_hubs_limits(hub, encoded):
    commit = hub.commit()
    for number in range(40):
        (commit / f"{number}.binpack").write_bytes(encoded("binpack"))
    with dp.Stream(f"{DATA}/*.binpack", **OPTIONS).open(rank=3, world_size=8, threads=2) as batches:
        next(batches)
    assert 8 * hub.requests["api"] <= 500 / 4 and 8 * hub.requests["resolvers"] <= 3000 / 4


def test_a_gated_dataset_is_read_over_tls(new_hub, trusted, encoded, tmp_path, monkeypatch):
    hub = new_hub(trusted)
    (hub.commit() / "a.bin").write_bytes(encoded("bin", 2 * MIB))
    hub.token = "hf_hush"
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert converted_by_a_new_process(f"{DATA}/*.bin", tmp_path / "out.bin") == encoded("bin", 2 * MIB)
    assert hub.storage.url.startswith("https:") and not hub.storage.credentials


@pytest.fixture
def large(hub):
    path, sample = hub.commit() / "a.binpack", dp.sample_path().read_bytes()
    with path.open("wb") as file:
        file.writelines(itertools.repeat(sample, 400 * MIB // len(sample)))
    yield path.stat().st_size
    path.unlink()


def test_a_large_file_takes_few_requests_and_little_before_the_first_batches(hub, large):
    with dp.Stream(f"{DATA}/a.binpack").open(threads=2) as batches:
        assert len(list(itertools.islice(batches, 20))) == 20
    assert hub.storage.asked_bytes() < 0.6 * large


def test_a_pass_over_a_large_file_fetches_almost_no_byte_twice(hub, large):
    stream = dp.Stream(f"{DATA}/a.binpack", **OPTIONS | {"where": "ply == 20"})  # Few rows are left to be shuffled.
    with stream.open(epochs=1, threads=2) as batches:
        assert sum(1 for _ in batches)
    assert hub.requests == {"api": 0, "resolvers": 2}
    assert len(hub.storage.paths) <= 1.2 * large / MIB and large <= hub.storage.asked_bytes() <= 1.2 * large


def test_a_rank_fetches_little_more_than_its_share(hub, large):
    stream = dp.Stream(f"{DATA}/a.binpack", **OPTIONS | {"where": "ply == 20"})
    with stream.open(epochs=1, rank=1, world_size=8, threads=2) as batches:
        assert sum(1 for _ in batches)
    assert hub.storage.asked_bytes() < 2.3 * large / 8  # With so few segments, each is at a new place.
