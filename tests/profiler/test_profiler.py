"""The report's figures, and the three exports."""

import csv
import json
import re
from collections import defaultdict
from html.parser import HTMLParser

import numpy as np
import pytest
from IPython.lib.pretty import pretty
from slow_kernels import run_twice, run_variant

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops

X = np.ones(2**16 + 8, np.float32)
MARKUP = "<script>alert('x')</script>"


@asc.jit
def launch_with_markup(x):
    x_gm = asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    x_gm.get_value(0)  # <script>alert('x')</script> 汉字


@asc.jit
def launch_nothing(x):
    pass


def create_failed_run(**settings):
    with pytest.raises(lab.KernelError) as raised:
        lab.profile(run_variant, X, **settings)
    return raised.value.run


RUNS = {
    "plain": lambda: lab.profile(run_variant, X),
    "two launches": lambda: lab.profile(run_twice, X),
    "waves": lambda: lab.profile(run_variant, X, tile=1024, cores=64),
    "stalls": lambda: lab.profile(run_variant, X[:4104], "get_value", 1024),
    "sync_all": lambda: lab.profile(ops.softmax, X[:32000], method="split", cores=4),
    "no launch": lambda: lab.profile(ops.exp, X[:0]),
    "empty kernel": lambda: lab.profile(lambda: launch_nothing[2](X)),
    "overflow": lambda: create_failed_run(tile=2**14),
    "out of bounds": lambda: create_failed_run(tile=6144),
}


@pytest.fixture(scope="module", params=RUNS)
def run(request):
    return RUNS[request.param]()


def find_row(text, first_cell):
    [line] = [line for line in text.splitlines() if line.startswith(f"  {first_cell} ")]
    return re.split(" {2,}", line.strip())[1:]


def test_every_run_has_report_and_respects_its_bound(run):
    report = run.report()
    assert run.name in repr(report)
    assert "<p" in report._repr_html_()
    assert report.bandwidth_bound_us <= report.bound_us <= run.time_us
    for pipe, waits in report.stalls_us.items():
        assert sum(waits.values()) + report.busy_us[pipe] <= run.time_us


def test_failed_run_is_reported_without_advice():
    run = create_failed_run(tile=6144)
    assert "stopped at an error" in repr(run.report())
    assert "out-of-bounds" in repr(run.report())
    assert not run.advice


def test_the_report_counts_traffic_reuse_and_instructions():
    run = lab.profile(run_variant, X, "three reads")
    text = repr(run.report(lines=None))
    assert run.report().least_bytes == 2 * 4 * 2**16
    assert "GM traffic: 1 MiB, against at least 512 KiB" in text
    assert find_row(text, "x") == ["768 KiB", "0 B", "256 KiB"]
    assert find_row(text, "in_queue") == ["2", "16 KiB", "6.0"]  # 4 tiles, 3 times, in 2 buffers
    [line] = [line for line in text.splitlines() if "  asc.muls(y_local, x_local" in line]
    _location, instruction_count, _s, vector_us = line.split()[:4]
    chip = run.device.chip
    assert instruction_count == "16" and re.search(r"Line +Instructions ", text)
    assert vector_us == f"{4 * (chip.vector_startup_cycles + 64) / chip.clock_mhz:.2f}"


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        ({"habit": "same banks", "cores": 1}, "V"),
        ({"tile": 64}, "S"),
        ({"habit": "barrier", "tile": 1024, "cores": 1}, "waiting"),
        ({"cores": 16}, "launch"),
    ],
)
def test_the_report_names_what_limits_the_kernel(settings, limit):
    assert lab.profile(run_variant, X, **settings).report().limit == limit


def test_stall_is_attributed_to_blocking_pipe():
    report = lab.profile(run_variant, X, "get_value").report()
    assert list(report.stalls_us["S"]) == ["V"]
    assert report.stalls_us["S"]["V"] > 0.4 * report.time_us


def test_the_bandwidth_bound_of_a_first_launch_is_that_of_hbm():
    with lab.device(warm=False, hbm_bytes_per_us=2**16) as device:
        report = lab.profile(run_variant, X).report()
    assert report.bandwidth_bound_us == pytest.approx(device.chip.launch_us + 4)


@pytest.mark.parametrize("l2_mib", [1, 4, 6, 7, 7.9, 8])
def test_bound_holds_with_partial_l2_residency(l2_mib):
    with lab.device(l2_bytes=int(l2_mib * 2**20)):
        run = lab.profile(ops.exp, np.ones(2**20, np.float32))
    assert 0.5 * run.time_us < run.report().bound_us <= run.time_us


def test_plain_text_report_is_deterministic():
    first, second = (lab.profile(run_variant, X.copy(), tile=256) for _ in range(2))
    assert repr(first.report()) == repr(second.report())
    assert pretty(first.advice) == repr(second.advice)
    assert "estimate" in repr(first.advice)


def test_a_bad_count_of_lines_is_refused():
    with pytest.raises(ValueError, match="lines must be"):
        lab.profile(run_variant, X).report(lines=-1)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_needs_no_other_file_and_keeps_names_and_source_as_text(tmp_path):
    def host():
        launch_with_markup[1](X)
        return run_variant(X)

    host.__name__ = MARKUP
    page = Page(lab.profile(host).save_html(tmp_path / "report.html"))
    assert "script" not in page.tags
    assert f"Profile of {MARKUP}" in page.text
    assert f"# {MARKUP} 汉字" in page.text
    assert "Times are estimates" in page.text
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 4


@pytest.mark.parametrize("name", ["no launch", "overflow", "out of bounds"])
def test_empty_or_failed_run_has_html_page(name, tmp_path):
    page = Page(RUNS[name]().save_html(tmp_path / "report.html"))
    assert ("Nothing ran" if name == "no launch" else name.replace(" ", "-")) in page.text


def test_slices_on_one_lane_of_the_trace_never_overlap(run, tmp_path):
    trace = json.loads(run.save_trace(tmp_path / "trace.json").read_text())
    assert "estimates" in trace["otherData"]["note"]
    named = {(e["pid"], e["tid"]) for e in trace["traceEvents"] if e["name"] == "thread_name"}
    ends = defaultdict(int)
    for event in (event for event in trace["traceEvents"] if event["ph"] == "X"):
        lane, start_ns = (event["pid"], event["tid"]), round(event["ts"] * 1000)
        assert lane in named or event["pid"] == 1
        assert event["dur"] > 0
        assert start_ns >= ends[lane]
        ends[lane] = start_ns + round(event["dur"] * 1000)
    assert max(ends.values(), default=0) == pytest.approx(run.time_us * 1000, abs=1)


def test_the_lanes_of_the_trace_add_up_to_the_busy_times(tmp_path):
    run = lab.profile(run_variant, X[:8200], "get_value", cores=1)
    events = json.loads(run.save_trace(tmp_path / "trace.json").read_text())["traceEvents"]
    lanes = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    busy = defaultdict(float)
    for event in events:
        if event["ph"] == "X" and event["pid"] > 1 and event["name"] not in ("stall", "WAIT_FLAG"):
            busy[lanes[event["tid"]]] += event["dur"]
    in_order = [busy[lane] for lane in ("SCALAR", "VECTOR", "MTE2", "MTE3")]
    assert in_order == pytest.approx(list(run.pipe_busy_us.values()), rel=0.02)


def test_trace_export_filters_cores(tmp_path):
    text = lab.profile(run_variant, X).save_trace(tmp_path / "trace.json", cores=[2]).read_text()
    assert re.findall(r"core(\d+)\.veccore", text) == ["2"]


def test_the_csv_has_a_row_for_each_launch_under_the_names_of_msprof(run, tmp_path):
    with run.save_csv(tmp_path / "op_summary.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["Op Name"] for row in rows] == [launch.name for launch in run.launches]
    for row, launch in zip(rows, run.timelines):
        assert float(row["Task Duration(us)"]) == pytest.approx(launch.time_us, abs=1e-3)
        vector_us = float(row["aiv_vec_ratio"]) * float(row["aiv_time(us)"])
        assert vector_us == pytest.approx(launch.pipe_busy_us["V"], abs=0.01)
        assert float(row["aiv_mte2_time(us)"]) == pytest.approx(
            launch.pipe_busy_us["MTE2"], abs=1e-3
        )
        assert "estimates" in row["Note"]
