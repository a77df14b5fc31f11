"""One seed gives one result: on other processes, on a cluster, and after a kill."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from fits import ROOT, normal_mean

import bayescheck as bc
from bayescheck.cli import main

SCRIPT = """
import signal, sys
from fits import normal_mean
import bayescheck as bc
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.
bc.sbc(normal_mean()[1], 400, checkpoint=sys.argv[1])
"""


@pytest.fixture(scope="module")
def pair():
    return normal_mean()


@pytest.fixture(scope="module")
def local(pair):
    return bc.sbc(pair[1], 400)


def wait_for_lines(path, lines):
    deadline = time.monotonic() + 300
    while not (path.exists() and path.read_bytes().count(b"\n") > lines):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_result(pair, local, tmp_path, how):
    path = tmp_path / "run.jsonl"
    command = [sys.executable, "-c", SCRIPT, path]
    with subprocess.Popen(command, cwd=ROOT / "tests", stderr=subprocess.DEVNULL) as child:
        wait_for_lines(path, 30)
        child.send_signal(how)
    assert path.read_bytes().count(b"\n") < 81
    path.write_bytes(path.read_bytes() + b'["SBC 79", [[3')
    xr.testing.assert_equal(bc.sbc(pair[1], 400, checkpoint=path).ranks, local.ranks)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.mark.slow
def test_a_cluster_gives_the_local_result_when_a_worker_is_killed(pair, local, client, tmp_path):
    path, before = tmp_path / "run.jsonl", set(client.run(os.getpid).values())

    def kill():
        wait_for_lines(path, 10)
        os.kill(min(before), signal.SIGKILL)

    killer = threading.Thread(target=kill)
    killer.start()
    found = bc.sbc(pair[1], 400, executor=client, checkpoint=path)
    killer.join()
    assert min(before) not in client.run(os.getpid).values()
    xr.testing.assert_equal(found.ranks, local.ranks)


@pytest.mark.slow
def test_refits_and_coverage_on_a_cluster(pair, client):
    there, here = (bc.kfold(*pair, k=3, executor=where) for where in (client, None))
    np.testing.assert_array_equal(there.pointwise, here.pointwise)
    there, here = (bc.coverage(pair[1], n_sims=20, executor=where) for where in (client, None))
    assert there.table.equals(here.table)


@pytest.mark.slow
def test_the_command_line_takes_a_scheduler(pair, client, tmp_path):
    pair[0].to_netcdf(tmp_path / "fit.nc")
    (tmp_path / "model.py").write_text("import fits\nmodel = fits.normal_mean()[1]")
    files = [str(tmp_path / "fit.nc"), "--model", str(tmp_path / "model.py")]
    options = ["--depth", "deep", "--sims", "20", "--json", str(tmp_path / "out.json")]
    assert main(["audit", *files, *options, "--scheduler", client.scheduler.address]) == 0
    here = bc.audit(*pair, depth="deep", n_sims=20)
    assert bc.Report.from_json(tmp_path / "out.json").findings == here.findings
