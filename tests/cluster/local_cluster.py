"""The compose cluster's roles, started by its own script as local processes on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
import tomllib
import venv
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[2]
ROLE = ROOT / "docker" / "role.sh"
PORTS = ("master", "master-ui", "worker-1", "worker-2", "mlflow", "report")
PORTS += ("h2o-1", "h2o-1-peers", "h2o-2", "h2o-2-peers")
# The smallest models, as --set pairs, because the cluster has a settings file of its own.
QUICK = [
    f"--set={task}.{key}={value}"
    for task, section in tomllib.loads((ROOT / "tests" / "quick.toml").read_text()).items()
    for key, value in pd.json_normalize(section).to_dict("records")[0].items()
]


def wait_for(condition, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.5)
    return result


def free_ports(count):
    """In a row, as H2O needs, and below those that the system hands out by itself."""
    for first in range(21000, 30000, count):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return list(range(first, first + count))
    raise AssertionError("no free ports")


def installed_elsewhere(folder):
    """A Python with a copy of trafficlib and our dependencies, but no way to the checkout."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    shutil.copytree(ROOT / "trafficlib", packages / "trafficlib")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin" / "python"


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        self.home = folder / "data" / "home"
        self.ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.python = installed_elsewhere(folder / "image")
        self.config = folder / "cluster.toml"
        self.config.write_text(
            (ROOT / "conf" / "cluster.toml")
            .read_text()
            .replace("mlflow:5000", self.address("mlflow"))
            .replace("h2o-1:54321", self.address("h2o-1"))
        )
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYSPARK_PYTHON": str(self.python),
            "PYSPARK_DRIVER_PYTHON": sys.executable,
            "ADDRESS": "127.0.0.1",
            "DATA": str(folder / "data"),
            "SECRETS": str(folder / "secrets"),
            "MASTER_ADDRESS": self.address("master"),
            "MLFLOW": self.address("mlflow"),
            "MLFLOW_ENV": str(ROOT / ".venv" / "mlflow"),
            "H2O_NODES": f"{self.address('h2o-1')} {self.address('h2o-2')}",
            "H2O_MEMORY": "1g",
            "REPORT_PORT": str(self.ports["report"]),
            "SPARK_WORKER_CORES": "1",
            "SPARK_WORKER_MEMORY": "2g",
            "TRAFFICLIB_CONFIG": str(self.config),
            "NO_PROXY": "127.0.0.1",
        }

    def address(self, name):
        return f"127.0.0.1:{self.ports[name]}"

    def _environment(self, name):
        port = str(self.ports.get("master-ui" if name == "master" else name, 0))
        scratch = str(self.folder / name)
        own = {"SCRATCH": scratch, "UI_PORT": port, "H2O_PORT": port}
        if name.startswith("h2o"):
            own["JAVA_TOOL_OPTIONS"] = f"-Xlog:class+load:file={self.folder}/{name}-classes-%p"
        return self.environment | own

    def launch(self, name, *arguments):
        """In the background, in a session of its own, with its output in `log(name)`."""
        with self.log(name).open("w") as log:
            self.processes[name] = subprocess.Popen(
                [str(part) for part in arguments or (ROLE, name.partition("-")[0])],
                env=self._environment(name),
                cwd=self.folder,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        return self.processes[name]

    def log(self, name):
        return self.folder / f"{name}.log"

    def start(self, *names):
        for name in names:
            self.launch(name)
        for name in names:
            wait_for(lambda name=name: self.is_healthy(name), name)

    def is_healthy(self, name):
        assert self.processes[name].poll() is None, self.log(name).read_text()[-3000:]
        command = [ROLE, "healthy", name.partition("-")[0]]
        return subprocess.run(command, env=self._environment(name)).returncode == 0

    def kill(self, *names):
        for name in names:
            # By session, as Spark's Python workers make process groups of their own.
            subprocess.run(["pkill", "-KILL", "--session", str(self.processes[name].pid)])
            self.processes[name].wait()

    def launch_job(self, *arguments):
        return self.launch("job", ROLE, "submit", *arguments)

    def submit(self, *arguments):
        """Run a job through spark-submit, and return what it printed."""
        code = self.launch_job(*arguments).wait(timeout=1200)
        assert code == 0, self.job_story()
        return self.log("job").read_text()

    def job_story(self):
        logs = sorted(self.home.glob("logs/*.log"))[-1:]
        return "\n".join(log.read_text()[-6000:] for log in [*logs, self.log("job")])
