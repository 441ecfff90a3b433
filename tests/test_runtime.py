"""With default settings, nothing that a job opens can be used by a stranger."""

import re
import subprocess
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from trafficlib.errors import InputError
from trafficlib.runtime.run import log_file


def test_results_keep_their_order_and_a_tasks_input_error_arrives_as_one(run):
    assert list(run.stream(lambda item: item * item, range(5), "Squaring")) == [0, 1, 4, 9, 16]

    def refuse(item):
        raise InputError(f"bad {item}")

    with pytest.raises(InputError, match=r"^bad 7$"):
        run.map(refuse, [7], "Refusing")


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="lists ports as Linux does")
def test_each_port_is_on_loopback_or_asks_for_the_password(run):
    context = run.h2o()
    pid = run.context._jvm.ProcessHandle.current().pid()
    sockets = subprocess.run(["ss", "-Hltunp"], capture_output=True, text=True, check=True).stdout
    addresses = [line.split()[4] for line in sockets.splitlines() if f"pid={pid}," in line]
    outside = [int(each.rpartition(":")[2]) for each in addresses if "127.0.0.1" not in each]
    assert outside == [context._client_port]

    import h2o

    node = h2o.cluster().nodes[0]["ip_port"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for address in node, f"127.0.0.1:{context._client_port}":
        with pytest.raises(urllib.error.HTTPError, match="401"):
            direct.open(f"http://{address}/3/Cloud", timeout=30)
    # Nodes join only a cloud of their own name.
    assert re.fullmatch(r"trafficlib-[0-9a-f]{16}", h2o.cluster().cloud_name)


def test_the_password_is_written_nowhere(run, demo_home):
    password = run.h2o().getConf().password().encode()
    files = [*log_file().parent.rglob("*"), *demo_home.rglob("*")]
    assert len(password) >= 32
    assert [path for path in files if path.is_file() and password in path.read_bytes()] == []
    assert password not in subprocess.run(["ps", "axww"], capture_output=True, check=True).stdout
