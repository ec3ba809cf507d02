"""Dask, with workers that the tests start on loopback."""

import os
import signal
import socket
import threading
import time

import pytest

import tiepoint as tp
from album import contents, save_strip
from tiepoint.pipelines.collection.cluster import local_client, remote_client

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with local_client(2) as client:
        yield client


def await_both(client):
    """Dask does not replace a worker that dies before it has told its nanny that it runs."""
    client.wait_for_workers(2, timeout=120)
    while any(nanny.process.status.name == "starting" for nanny in client.cluster.workers.values()):
        time.sleep(0.05)


def test_a_run_that_loses_workers_equals_one_on_one_machine(tmp_path, collect, client):
    photos = save_strip(tmp_path / "photos", 70)
    (photos / "7 text.png").write_text("hello")
    options = {"features": tp.SIFT(max_features=80), "pairs": "sequential", "overlap": 4, "device": "cpu"}
    expected, struck = collect("alone", **options), set()

    def strike(stage, done, total):
        """Kills the worker that holds the most, once in each stage."""
        if done and stage not in struck:
            struck.add(stage)
            await_both(client)
            holdings = client.has_what()
            victim = max(holdings, key=lambda worker: len(holdings[worker]))
            os.kill(client.run(os.getpid, workers=[victim])[victim], signal.SIGKILL)

    found = collect(client=client, progress=strike, **options)
    assert struck >= {"Extracting", "Matching", "Refining"} and found.skipped == expected.skipped
    assert contents(found.database) == contents(expected.database)


def test_features_leave_the_writer_once(tmp_path, collect, client, monkeypatch):
    save_strip(tmp_path / "photos", 40)
    await_both(client)
    sent, scatter = [], client.scatter
    monkeypatch.setattr(
        client, "scatter", lambda sets, **options: sent.extend(sets) or scatter(sets, **options)
    )
    found = collect(client=client, features=tp.SIFT(max_features=9), refine=False, device="cpu")
    assert found.matched == 780 and len(sent) == 40


def test_a_device_that_workers_lack_is_reported_before_any_work(tmp_path, collect, client):
    save_strip(tmp_path / "photos", 1)
    with pytest.raises(tp.DeviceError, match="cuda:99"):
        collect(client=client, device="cuda:99")


def test_a_server_that_is_no_scheduler_is_named():
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer():
            with server.accept()[0] as connection:
                connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                while connection.recv(4096):
                    pass

        threading.Thread(target=answer, daemon=True).start()
        with pytest.raises(tp.InputError, match="no Dask scheduler"):
            remote_client(f"tcp://127.0.0.1:{server.getsockname()[1]}")
