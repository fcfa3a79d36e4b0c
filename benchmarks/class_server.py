"""A class at work on deploy/jupyterhub_config.py: memory per learner, and slider latency.

    sudo PATH=$PATH /opt/npu-lab/bin/python benchmarks/class_server.py --learners 10

It starts its own hub on loopback, with temporary system accounts that it removes afterwards, so it
needs root and an environment that other accounts can read. Each learner logs in through the form,
runs a lesson, and moves its sliders over the kernel's websocket as JupyterLab does. Latency runs
from sending a move to receiving the picture; a browser's painting and the network come on top.
"""

import argparse
import contextlib
import itertools
import json
import os
import pwd
import random
import re
import secrets
import signal
import socket
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import requests
import websocket
from jupyter_client.session import Session
from jupyter_server.services.kernels.connection.base import deserialize_binary_message

DEPLOY = Path(__file__).resolve().parents[1] / "deploy"
TIMEOUT_S = 300


class Learner:
    def __init__(self, hub, name, password):
        self.hub, self.name, self.password = hub, name, password
        self.server = f"{hub}/user/{name}"
        self.http, self.session = requests.Session(), Session()
        self.http.trust_env = False  # no proxy: everything is on this machine
        self.sliders = {}

    def log_in(self):
        """The status of the answer: 302 lets the learner in, and 403 does not."""
        url = f"{self.hub}/hub/login"
        self.http.get(url, timeout=TIMEOUT_S)
        form = {
            "username": self.name,
            "password": self.password,
            "_xsrf": self.http.cookies["_xsrf"],
        }
        return self.http.post(url, form, allow_redirects=False, timeout=TIMEOUT_S).status_code

    def open_lab(self):
        require_condition(self.log_in() == 302, f"{self.name} could not log in")
        self.http.get(f"{self.hub}/hub/spawn", timeout=TIMEOUT_S)
        for _ in range(TIMEOUT_S):
            page = self.http.get(f"{self.server}/lab", timeout=TIMEOUT_S)
            if token := re.search(r'"token": "(\w+)"', page.text):
                self.http.headers["Authorization"] = f"token {token[1]}"
                return
            time.sleep(1)
        raise RuntimeError(f"the server of {self.name} did not start")

    def call_api(self, method, path, **options):
        reply = self.http.request(method, f"{self.server}/api/{path}", timeout=TIMEOUT_S, **options)
        reply.raise_for_status()
        return reply.json()

    def run_lesson(self, lesson):
        cells = self.call_api("GET", f"contents/{lesson}")["content"]["cells"]
        wanted = {"path": lesson, "type": "notebook", "kernel": {"name": "python3"}}
        kernel = self.call_api("POST", "sessions", json=wanted)["kernel"]["id"]
        url = f"{self.server}/api/kernels/{kernel}/channels".replace("http", "ws", 1)
        header = {"Authorization": self.http.headers["Authorization"]}
        self.socket = websocket.create_connection(
            url, TIMEOUT_S, header=header, http_no_proxy=["127.0.0.1"], skip_utf8_validation=True
        )
        for cell in (cell for cell in cells if cell["cell_type"] == "code"):
            may_raise = "raises-exception" in cell["metadata"].get("tags", [])
            request = {"code": cell["source"], "silent": False, "stop_on_error": False}
            for kind, message in self.exchange_messages("execute_request", request):
                require_condition(
                    kind != "error" or may_raise, f"{self.name}: {message['content']}"
                )
                if kind in ("comm_open", "comm_msg"):
                    self.record_widget(message["content"])

    def record_widget(self, content):
        state = content["data"].get("state", {})
        if (
            state.get("_model_name", "").endswith("SliderModel")
            or content["comm_id"] in self.sliders
        ):
            self.sliders.setdefault(content["comm_id"], {}).update(state)

    def list_new_moves(self, rng):
        """Moves to settings not seen before, since an explorer answers the others from a cache."""
        notches = {comm: count_positions(state) for comm, state in self.sliders.items()}
        here = {comm: self.sliders[comm][key] for comm, (key, _) in notches.items()}
        seen = [here]
        while choices := [
            (comm, key, notch)
            for comm, (key, values) in notches.items()
            for notch in values
            if here | {comm: notch} not in seen
        ]:
            comm, key, notch = rng.choice(choices)
            here = here | {comm: notch}
            seen.append(here)
            yield comm, key, notch

    def move_sliders(self, moves, pause_s):
        """Returns each move's seconds."""
        require_condition(self.sliders, "the lesson has no sliders")
        latencies, rng = [], random.Random(self.name[-2:])
        for comm, key, notch in itertools.islice(self.list_new_moves(rng), moves):
            time.sleep(rng.uniform(0, 2 * pause_s))
            update = {"method": "update", "state": {key: notch}, "buffer_paths": []}
            sent, pictures = time.perf_counter(), []
            for kind, message in self.exchange_messages(
                "comm_msg", {"comm_id": comm, "data": update}
            ):
                require_condition(kind != "error", f"{self.name}: {message['content']}")
                if "<img" in str(message["content"]):
                    pictures.append(time.perf_counter() - sent)
            require_condition(
                pictures, f"moving {self.sliders[comm]['description']} drew no picture"
            )
            latencies.append(pictures[0])
        return latencies

    def exchange_messages(self, kind, content):
        """Send a message, and yield what it causes until the kernel is idle again."""
        request = self.session.msg(kind, content) | {"channel": "shell"}
        self.socket.send(json.dumps(request, default=lambda date: date.isoformat()))
        while True:
            raw = self.socket.recv()
            message = json.loads(raw) if isinstance(raw, str) else deserialize_binary_message(raw)
            if message["parent_header"].get("msg_id") == request["msg_id"]:
                if message["content"].get("execution_state") == "idle":
                    return
                yield message["header"]["msg_type"], message


def count_positions(state):
    """The name under which a slider keeps its position, and the positions that it has."""
    if "_options_labels" in state:
        return "index", range(len(state["_options_labels"]))
    return "value", range(state["min"], state["max"] + 1, state["step"])


def require_condition(condition, complaint):
    if not condition:
        raise RuntimeError(complaint)


def list_processes(name):
    """What the hub started for an account. Its id is not enough: a container may use the same."""
    uid = pwd.getpwnam(name).pw_uid
    return [
        process
        for process in psutil.process_iter(["uids"])
        if process.info["uids"].real == uid and get_user_name(process) == name
    ]


def get_user_name(process):
    with contextlib.suppress(psutil.Error):
        return process.environ().get("JUPYTERHUB_USER")


@contextlib.contextmanager
def create_accounts(group, count):
    """Yields the names and passwords of new members of a new group."""
    # The names have the 32 letters that add_learners.sh allows, as paths are then at their longest.
    names = "".join(f"{group:-<29}{n:03}\n" for n in range(count))
    command = ["bash", DEPLOY / "add_learners.sh", group]
    made = subprocess.run(command, input=names, stdout=subprocess.PIPE, text=True)
    logins = [line.split(",") for line in made.stdout.split()]
    try:
        made.check_returncode()
        yield logins
    finally:
        for name, _password in logins:
            leftovers = list_processes(name)
            for process in leftovers:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(leftovers, 5)
            subprocess.run(["userdel", "--remove", "--force", name], stderr=subprocess.DEVNULL)
        subprocess.run(["groupdel", group])


def find_free_urls(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"http://127.0.0.1:{each.getsockname()[1]}" for each in sockets]


@contextlib.contextmanager
def run_hub(group, folder):
    """The shipped configuration, on free ports and with our temporary group as the class."""
    public, private, proxy = find_free_urls(3)
    command = [sys.executable, "-m", "jupyterhub", "-f", DEPLOY / "jupyterhub_config.py"]
    command += [f"--JupyterHub.bind_url={public}", f"--JupyterHub.hub_bind_url={private}"]
    command += [
        f"--ConfigurableHTTPProxy.api_url={proxy}",
        f"--PAMAuthenticator.allowed_groups={group}",
    ]
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    log = folder / "hub.log"
    with log.open("wb") as out:
        hub = subprocess.Popen(
            command, cwd=folder, env=os.environ | {"PATH": path}, stdout=out, stderr=out
        )
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while b"is now running" not in log.read_bytes():
            require_condition(
                hub.poll() is None and time.monotonic() < deadline, "the hub did not start"
            )
            time.sleep(0.5)
        yield public, psutil.Process(hub.pid)
    except Exception:
        print(log.read_text(encoding="utf-8", errors="replace")[-4000:], file=sys.stderr)
        raise
    finally:
        hub.terminate()
        hub.wait(TIMEOUT_S)


def measure_megabytes(processes):
    """Proportional set size, which splits a shared page between the processes that use it."""
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def measure_cpu_seconds(learners):
    return sum(sum(p.cpu_times()[:2]) for learner in learners for p in list_processes(learner.name))


def run_concurrently(label, work, learners):
    started, cpu = time.monotonic(), measure_cpu_seconds(learners)
    with ThreadPoolExecutor(len(learners)) as pool:
        results = list(pool.map(work, learners))
    cpu = (measure_cpu_seconds(learners) - cpu) / len(learners)
    print(f"{label}: {time.monotonic() - started:.0f} s for all, {cpu:.1f} CPU s a learner")
    return results


def measure_class(url, hub, logins, outsider, options):
    for who, login in {
        "A wrong password": (logins[0][0], "wrong"),
        "An unlisted user": outsider,
    }.items():
        require_condition(Learner(url, *login).log_in() == 403, f"{who} was not refused")
        print(f"{who} is refused.")
    learners = [Learner(url, *login) for login in logins]
    run_concurrently("Logging in and starting", Learner.open_lab, learners)
    run_concurrently(
        f"Running {options.lesson}", lambda one: one.run_lesson(options.lesson), learners
    )
    label = f"Up to {options.moves} slider moves, {options.pause:g} s apart on average"
    times = run_concurrently(
        label, lambda one: one.move_sliders(options.moves, options.pause), learners
    )
    ms = sorted(1000 * seconds for each in times for seconds in each)
    middle, slow = statistics.median(ms), ms[len(ms) * 95 // 100]
    print(
        f"{len(ms)} moves: median {middle:.0f} ms, 95th percentile {slow:.0f}, worst {ms[-1]:.0f}"
    )
    memory = [measure_megabytes(list_processes(learner.name)) for learner in learners]
    own = [hub, *(child for child in hub.children() if child.uids().real == 0)]
    print(f"Memory a learner: mean {statistics.mean(memory):.0f} MB, most {max(memory):.0f} MB")
    print(f"Memory of the hub and its proxy: {measure_megabytes(own):.0f} MB")
    if len(learners) > 1:
        first, second = learners[:2]
        peek = first.http.get(f"{second.server}/api/contents", timeout=TIMEOUT_S).status_code
        require_condition(peek in (403, 404), "one learner can read another's notebooks")
        print("One learner's login does not open another's notebooks.")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--learners", type=int, default=10)
    parser.add_argument("--lesson", default="03_exp_double_buffering.ipynb")
    parser.add_argument("--moves", type=int, default=20, help="for each learner")
    parser.add_argument("--pause", type=float, default=2.0, help="mean seconds between moves")
    options = parser.parse_args()
    if os.geteuid() != 0 or options.learners < 1 or options.moves < 1:
        parser.error("needs root, to create accounts, and at least one learner and one move")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the accounts are removed
    group = f"npubench{secrets.token_hex(3)}"
    print(f"{options.learners} learners on {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with (
        create_accounts(group, options.learners) as logins,
        create_accounts(f"{group}x", 1) as [outsider],
        tempfile.TemporaryDirectory() as folder,
        run_hub(group, Path(folder)) as (url, hub),
    ):
        measure_class(url, hub, logins, outsider, options)


if __name__ == "__main__":
    main()
