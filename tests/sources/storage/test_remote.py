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
from concurrent.futures import wait
from email.utils import formatdate
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

from reader import ArgumentError, DataError, DataReader, sources
from reader.sources.storage import remote, retries
from tests.cli.test_inspect_command import run
from tests.sources.formats.test_shards import DAMAGE, ORDER
from tests.sources.storage import servers
from tests.support import counting, ids_of, reader_threads


@pytest.fixture(autouse=True)
def closed_world(monkeypatch):
    """No look-up of a cloud's metadata or of a proxy leaves this machine, and retries do not wait."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(retries, "_FIRST_PAUSE_S", 0.001)


@pytest.fixture
def clock(monkeypatch):
    """The real pauses, on a clock that only they move."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(retries, "_FIRST_PAUSE_S", 0.1)
    monkeypatch.setattr(retries, "monotonic", lambda: clock.now)
    monkeypatch.setattr(retries, "_sleep", lambda seconds: setattr(clock, "now", clock.now + seconds + 1e-9))
    return clock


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
    with DataReader(site.open(), 50) as reader:
        text = failure_of(lambda: list(reader))
    assert "shard-00001.npy" in text and message in text


def test_a_missing_manifest_and_a_dead_server(site):
    source = site.open(retries=1)
    (site.folder / "manifest.json").unlink()
    site.upload()
    assert "did not finish" in failure_of(site.open)
    site.relay.__exit__()
    assert "no connection" in failure_of(lambda: pickle.loads(pickle.dumps(source)).read([0]))


def test_a_refused_connection_fails_in_seconds(clock):
    assert "7 attempt(s): no connection" in failure_of(lambda: sources.shards("http://127.0.0.1:1/set"))
    assert clock.now < 7


@pytest.mark.parametrize("options", [{}, {"chunk": False}, {"num_workers": 0}, {"shuffle": False}], ids=str)
def test_a_failure_costs_one_series_and_the_next_call_makes_another(site, monkeypatch, options):
    monkeypatch.setattr("reader.serving.prefetch._MOST_STEPS", 2)
    run_series, spent = retries.Retries.run, []

    def counted(self, request):
        outcome, attempts = run_series(self, request)
        spent.extend([attempts] * (attempts > 1))
        return outcome, attempts

    monkeypatch.setattr(retries.Retries, "run", counted)
    monkeypatch.setattr(retries, "_FIRST_PAUSE_S", 0.05)
    monkeypatch.setattr(remote.Remote, "threads", 1)
    with DataReader(site.open(retries=2), 20, **{"num_workers": 1, **options}) as reader:
        site.relay.faults += ["hang up"] * 999
        assert "3 attempt" in failure_of(reader.GetMinibatch) and spent == [3]
        assert "3 attempt" in failure_of(reader.GetMinibatch) and spent == [3, 3]
        site.relay.faults.clear()
        assert labels_of(iter(reader.GetMinibatch, None)) == ids_of(DataReader(site.local, 20, **options))


def test_a_window_that_failed_ahead_of_need_does_not_end_training(site, monkeypatch):
    monkeypatch.setattr("reader.serving.prefetch._MOST_STEPS", 1)
    monkeypatch.setattr(remote.Remote, "threads", 1)
    origin, failed = site.relay.origin, threading.Event()

    def once_in_the_second_window(*request):
        if sum(site.relay.sent) < ORDER["window"] * 24 or failed.is_set():
            return origin(*request)
        failed.set()
        return 500, {}, b""

    site.relay.origin = once_in_the_second_window
    with DataReader(site.open(retries=0), 8, num_workers=1) as reader:
        first = reader.GetMinibatch()
        wait(window.rows for window in reader._pipeline._fetcher._held.peek().values())
        assert failed.is_set()
        assert labels_of([first, *iter(reader.GetMinibatch, None)]) == ids_of(DataReader(site.local, 8))


def throttle(relay, clock, until, status=503, headers=dict):
    """Gives the times at which requests come."""
    origin, times = relay.origin, []

    def answer(*request):
        times.append(clock.now)
        return (status, headers(), b"") if clock.now < until else origin(*request)

    relay.origin = answer
    return times


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("value", ["", "0", "-5", "soon", "Mon, 99 Jan 99999 00:00:00 GMT"])
def test_minutes_of_throttling_are_outlasted(site, clock, status, value):
    source = site.open()
    times = throttle(site.relay, clock, 280, status, lambda: {"Retry-After": value})
    assert source.read([400])["labels"].tolist() == [400]
    assert len(times) < 70


@pytest.mark.parametrize(("given", "least", "most"), [(None, 300, 310), (3, 0.35, 0.71), (0, 0, 0)])
def test_throttling_ends_in_an_error_after_five_minutes_or_the_retries_given(site, clock, given, least, most):
    source = site.open(retries=given)
    times = throttle(site.relay, clock, np.inf)
    text = failure_of(lambda: source.read([400]))
    assert f"{len(times)} attempt(s): HTTP 503" in text and least <= clock.now <= most
    assert given is None or len(times) == given + 1


@pytest.mark.parametrize("given", [None, 2])
@pytest.mark.parametrize(
    "headers",
    [{"Retry-After": 400}, {"Date": formatdate(1000, usegmt=True), "Retry-After": formatdate(1400, usegmt=True)}],
    ids=["seconds", "date"],
)
def test_retry_after_is_honoured(site, clock, headers, given):
    source = site.open(retries=given)
    times = throttle(site.relay, clock, 400, 429, headers.copy)
    assert source.read([400])["labels"].tolist() == [400]
    # The second request is the first whose headers can be seen.
    assert len(times) == 3 and 400 <= times[2] <= 441
    source.read([0])
    assert "object_store" in site.relay.seen[-1][1]["User-Agent"]


def test_retry_after_holds_other_reads_back(site, clock):
    source = site.open(retries=1)
    times = throttle(site.relay, clock, 60, 429, lambda: {"Retry-After": 60})
    assert "HTTP 429" in failure_of(lambda: source.read([400]))
    assert source.read([0])["labels"].tolist() == [0] and len(times) == 3


def test_a_wait_of_hours_is_an_error_at_once(site, clock):
    source = site.open()
    throttle(site.relay, clock, 1, 503, lambda: {"Retry-After": 7200})
    assert "a wait of 7200 s" in failure_of(lambda: source.read([400])) and clock.now < 1


@pytest.mark.parametrize("anonymous", [False, True])
def test_retry_after_is_honoured_on_s3(site, clock, anonymous):
    site.relay.origin = servers.from_folder(site.folder)
    options = servers.s3_options(site.relay.server_port)
    source = sources.shards("s3://data/a b", **options, skip_signature=anonymous)
    times = throttle(site.relay, clock, 60, 503, lambda: {"Retry-After": 60})
    assert source.read([400])["labels"].tolist() == [400] and len(times) == 3
    link = urlsplit(site.relay.seen[-1][0])
    assert link.path == "/data/a%20b/shard-00001.npy" and bool(link.query) != anonymous


def test_a_store_that_refuses_signed_urls_still_outlasts_throttling(site, clock):
    source = site.open()
    site.relay.faults += [503, 403, 503, 403]
    assert source.read([400])["labels"].tolist() == [400] and not site.relay.faults


@pytest.mark.parametrize("opening", [False, True])
def test_ctrl_c_and_closing_end_a_long_pause(site, monkeypatch, opening):
    sleep, before = retries._sleep, reader_threads()
    source, first = site.open(), threading.Lock()

    def interrupted(seconds):
        if seconds > 500 and first.acquire(blocking=False):
            # Python can miss a signal that comes just as the main thread begins to wait.
            sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        sleep(min(seconds, 60))
        assert seconds < 60, "the pause was not ended"

    monkeypatch.setattr(retries, "_sleep", interrupted)
    site.relay.origin = lambda *request: (429, {"Retry-After": 600}, b"")
    with pytest.raises(KeyboardInterrupt), DataReader(site.open() if opening else source, 50) as reader:
        reader.GetMinibatch()
    for thread in reader_threads() - before:
        thread.join(30)
    assert reader_threads() <= before


@pytest.mark.parametrize("gzipped", [None, "manifest"])
@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
def test_any_framing_and_a_compressed_manifest_are_read(site, framing, gzipped):
    site.relay.framing, site.relay.gzipped = framing, gzipped
    site.relay.faults += ["cut"] * 5
    assert labels_of(DataReader(site.open(), 50)) == ids_of(DataReader(site.local, 50))
    assert all("Authorization" in headers or "Signature=" in path for path, headers in site.relay.seen)


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_a_compressed_shard_is_named_as_one(site, framing):
    site.relay.framing, site.relay.gzipped = framing, ".npy"
    assert "1 attempt(s): the server compresses" in failure_of(lambda: site.open().read([400]))


@pytest.mark.parametrize(("fault", "message"), [("no range", "ignores Range"), (403, "denied"), (404, "missing")])
def test_a_server_that_sends_chunks_has_its_faults_named(site, fault, message):
    site.relay.framing = "chunked"
    source = site.open()
    source.read([0])
    site.relay.faults += [fault]
    assert message in failure_of(lambda: source.read([400]))


def test_a_server_that_sends_chunks_is_held_to_the_time_out(site):
    site.relay.framing, released = "chunked", threading.Event()
    source = site.open(retries=0, client_options={"timeout": "1s 500ms"})
    source.read([0])
    site.relay.origin = lambda *request: released.wait(20)
    assert "did not answer in time" in failure_of(lambda: source.read([400]))
    released.set()


def test_a_redirect_to_another_server_takes_no_credentials_along(site):
    with servers.Relay(servers.from_folder(site.folder)) as other:
        other.framing = "chunked"
        address = f"http://127.0.0.1:{other.server_port}"
        site.relay.origin = lambda path, _: (307, {"Location": address + urlsplit(path).path}, b"")
        assert site.open().read([400])["labels"].tolist() == [400]
    assert not any("Authorization" in headers for _, headers in other.seen)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("az://data/set", {"account_name": "account"}),
        ("abfs://data/set", {"account_name": "account"}),
        ("abfs://data@account.dfs.core.windows.net/set", {}),
        ("abfss://data@account.dfs.core.windows.net/set/manifest.json", {}),
        ("https://account.blob.core.windows.net/data/set", {}),
    ],
)
def test_an_azure_url_keeps_its_sas_and_shows_it_nowhere(tmp_path, monkeypatch, url, options):
    # The URL's signature must win over this key, which also rules out any search for credentials.
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "b3RoZXI=")
    sas = f"sv=2024-11-04&se=2030-01-01T00%3A00%3A00Z&sp=r&sig={servers.SECRET}%2B%2F%3D"
    local = sources.convert(counting(1000), tmp_path / "set", **ORDER)
    origin, azure_headers = (
        servers.from_folder(tmp_path / "set"),
        {"ETag": "1", "Last-Modified": formatdate(0, usegmt=True)},
    )

    def azure(*request):
        status, headers, body = origin(*request)
        return status, {**headers, **azure_headers}, body

    with servers.Relay(azure) as relay:
        source = sources.shards(f"{url}?{sas}", endpoint=f"http://127.0.0.1:{relay.server_port}", **options)
        with DataReader(source, 50) as reader:
            assert labels_of(reader) == ids_of(DataReader(local, 50))
            assert_no_secret(json.dumps(reader.state_dict()) + repr(reader) + str(pickle.dumps(reader)))
        relay.faults += [403]
        assert "denied" in failure_of(lambda: source.read([400]))
    for path, headers in relay.seen:
        assert path.startswith("/data/set/") and parse_qs(urlsplit(path).query) == parse_qs(sas)
        assert "Authorization" not in headers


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
