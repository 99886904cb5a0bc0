"""Shards by URL, from a plain HTTP server and, under `make peers`, from SeaweedFS behind the same faults."""

import json
import multiprocessing
import os
import pickle
import secrets
import shutil
import signal
import subprocess
import sys
import threading
import traceback
from types import SimpleNamespace

import numpy as np
import pytest

from reader import ArgumentError, DataError, DataReader, sources
from reader.sources.sharded import remote
from tests.scale import servers
from tests.scale.test_shards import DAMAGE, ORDER
from tests.support import counting, ids_of, reader_threads
from tests.test_inspect_command import run


@pytest.fixture(autouse=True)
def closed_world(monkeypatch):
    """No look-up of a cloud's metadata or of a proxy leaves this machine, and retries do not wait."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(remote, "_FIRST_PAUSE_S", 0.001)


@pytest.fixture(scope="module")
def s3_port(tmp_path_factory):
    assert shutil.which("weed"), "`make peers` installs SeaweedFS and runs this test"
    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as port:
        yield port


@pytest.fixture(params=["http", pytest.param("s3", marks=pytest.mark.peers)])
def site(request, tmp_path):
    """`upload` makes the server hold what `folder` does."""
    folder = tmp_path / "set"
    local = sources.convert(counting(1000), folder, shard_bytes=24 * 300, **ORDER)
    port, prefix = request.param == "s3" and request.getfixturevalue("s3_port"), secrets.token_hex(4)
    names = [path.name for path in folder.iterdir()]

    def upload():
        for name in names if port else ():
            store, key = servers.bucket(port), f"{prefix}/{name}"
            store.put(key, (folder / name).read_bytes()) if (folder / name).exists() else store.delete(key)

    upload()
    with servers.Relay(servers.from_port(port) if port else servers.from_folder(folder)) as relay:
        url = f"http://{servers.KEY}:{servers.SECRET}@127.0.0.1:{relay.server_port}/set?token={servers.SECRET}"
        url, options = (f"s3://data/{prefix}", servers.s3_options(relay.server_port)) if port else (url, {})
        yield SimpleNamespace(
            folder=folder,
            local=local,
            relay=relay,
            upload=upload,
            url=url,
            options=options,
            open=lambda **more: sources.shards(url, **{**options, **more}),
        )


def labels_of(reader):
    return [minibatch["labels"].tolist() for minibatch in reader]


def assert_no_secret(text):
    assert servers.SECRET not in text and servers.KEY not in text and "ZHVtbXk" not in text


def failure_of(call):
    with pytest.raises(DataError) as caught:
        call()
    chain, error = [], caught.value
    while error:
        chain, error = chain + traceback.format_exception_only(error), error.__context__
    assert_no_secret("".join(chain))
    return str(caught.value)


@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"shard": (1, 3)}], ids=str)
def test_a_url_gives_what_the_disk_gives_and_resumes_from_its_state(site, options):
    on_disk, before = DataReader(site.local, 30, **options), reader_threads()
    on_disk.GetMinibatch()
    with DataReader(site.open(), 30, **options) as reader:
        reader.load_state_dict(on_disk.state_dict())
        assert labels_of(reader) == ids_of(iter(on_disk.GetMinibatch, None))
        assert_no_secret(json.dumps(reader.state_dict()) + repr(reader) + str(pickle.dumps(reader)))
        on_disk.close()
    assert reader_threads() <= before
    assert all("Authorization" in headers for _, headers in site.relay.seen)


@pytest.mark.parametrize(("ranks", "size"), [(1, 30), (2, 25), (4, 30)])
def test_all_ranks_together_fetch_the_data_about_once(site, ranks, size):
    served = [labels_of(DataReader(site.open(), size, shard=(rank, ranks))) for rank in range(ranks)]
    assert [[sample for rows in step for sample in rows] for step in zip(*served)] == ids_of(
        DataReader(site.local, size)
    )
    assert 1 <= sum(site.relay.sent) / (1000 * 24) <= 1.2


@pytest.mark.parametrize("fault", ["hang up", "cut", 503, 429])
def test_a_passing_fault_is_retried(site, fault):
    site.relay.faults += [fault] * 5
    assert labels_of(DataReader(site.open(), 50)) == ids_of(DataReader(site.local, 50))
    assert not site.relay.faults


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cut", "3 attempt"),
        (500, "3 attempt(s): HTTP 500"),
        (403, "denied"),
        (400, "1 attempt"),
        ("no range", "ignores Range"),
    ],
)
def test_a_lasting_fault_names_the_shard(site, fault, message):
    source = site.open(retries=2)
    site.relay.faults += [fault] * 99
    text = failure_of(lambda: source.read([400]))
    assert "shard-00001.npy" in text and message in text


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_shard_is_named(site, message):
    DAMAGE[message](site.folder / "shard-00001.npy")
    site.upload()
    text = failure_of(lambda: list(DataReader(site.open(), 50)))
    assert "shard-00001.npy" in text and message in text


def test_a_missing_manifest_and_a_dead_server(site):
    source = site.open(retries=1)
    (site.folder / "manifest.json").unlink()
    site.upload()
    assert "did not finish" in failure_of(site.open)
    site.relay.__exit__()
    assert "no connection" in failure_of(lambda: pickle.loads(pickle.dumps(source)).read([0]))


@pytest.mark.peers
def test_wrong_credentials_are_not_quoted(s3_port):
    options = {**servers.s3_options(s3_port), "secret_access_key": servers.SECRET + "x"}
    assert "denied" in failure_of(lambda: sources.shards("s3://data/any", **options))


def test_no_option_and_no_other_source_gives_a_credential_away():
    options = {"config": servers.s3_options(1), "endpoint": f"http://me:{servers.SECRET}@127.0.0.1:1"}
    assert_no_secret(str(pickle.dumps(remote.Remote("s3://data", options, 0))))
    with pytest.raises(ArgumentError, match="is a URL") as caught:
        sources.table(f"http://127.0.0.1:1/x.csv?sig={servers.SECRET}", label=0)
    assert_no_secret(str(caught.value))


def test_closing_does_not_wait_for_a_server_that_hangs(site):
    reader, asked, released = DataReader(site.open(), 50), threading.Event(), threading.Event()
    reader.GetMinibatch()
    site.relay.origin = lambda *request: asked.set() or released.wait(60)
    reader.set_epoch(1)
    threading.Thread(target=lambda: asked.wait(60) and os.kill(os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt), reader:
        reader.GetMinibatch()
    assert {thread.name for thread in reader_threads()} >= {"reader-fetch"}
    released.set()


@pytest.mark.parametrize("url", ["ftp://me:{}@127.0.0.1:1/set", "http://me:{}/x@127.0.0.1:1/set", "http://[{}"])
def test_a_bad_url_is_not_quoted(url):
    with pytest.raises(ArgumentError) as caught:
        sources.shards(url.format(servers.SECRET))
    assert_no_secret(f"{caught.value} {caught.value.__context__}")


def test_the_command_inspects_a_url(site):
    result = run("inspect", site.url, *(f"-o{name}={value}" for name, value in site.options.items()))
    assert "converted shards, 1000 rows" in result.stdout
    assert_no_secret(result.output)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_goes_on_reading(site, method):
    reader, context = DataReader(site.open(), 50), multiprocessing.get_context(method)
    reader.GetMinibatch()
    ours, theirs = context.Pipe()
    child = context.Process(target=_send_rest, args=(reader, theirs), daemon=True)
    child.start()
    assert ours.poll(60)
    assert np.array_equal(ours.recv(), ids_of(iter(reader.GetMinibatch, None)))
    child.join()


def _send_rest(reader, pipe):
    pipe.send(labels_of(iter(reader.GetMinibatch, None)))


def test_a_pickle_from_elsewhere_says_that_it_has_no_credentials(site):
    site.relay.faults += [403]
    script = "import pickle, sys; pickle.load(sys.stdin.buffer).read([0])"
    environment = {"AWS_ACCESS_KEY_ID": "other", "AWS_SECRET_ACCESS_KEY": "other", "NO_PROXY": "127.0.0.1"}
    result = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(site.open()), capture_output=True, env=environment
    )
    assert b"A pickle holds none" in result.stderr
