#!/usr/bin/env python3
"""Holds `bench capacity` against this host, filled with as many real sessions as it predicts.

Usage: capacity.py BENCH FOLDER IMAGE LOG...

It needs root, runsc and an idle host. The logs must replay faithfully in the image. Every command
gets the same short pause, since with an agent's real pauses each try would take an hour. What is in
use is read from the whole host's counters, less `bench` and this script, which stand for the agent.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PAUSE = 1.0
MIB = 1 << 20
ARMS = {
    "runc": 'isolation = "namespaces"',
    "runsc": 'isolation = "gvisor"\npath = "runsc"\nargs = ["--network=none"]',
}
IDLE = 'name = "idle"\nkind = "idle"\nrounds = 2\nread_after = "3s"\ncpu_window = "2s"'
REPLAY = 'name = "replay"\nkind = "replay"\nways = ["exec-per-command"]\nstorage = ["rootfs"]\n'


@dataclass
class Use:
    cpu_seconds: float
    byte_seconds: float


def write_trace(log: str, file: str) -> float:
    """Gives the seconds of its pauses."""
    subprocess.run([BENCH, "replay", "import", log, "-o", file], check=True, stdout=sys.stderr)
    trace = json.loads(Path(file).read_text())
    trace["duration"] = None
    for step in trace["steps"]:
        step["pause"] = PAUSE
    Path(file).write_text(json.dumps(trace))
    return PAUSE * len(trace["steps"])


def run_command(name: str, arms: dict[str, str], workloads: list[str]) -> list[str]:
    text = f'baseline = "{next(iter(arms))}"\nschedule.warmup_rounds = 0\n'
    text += f"images.own.reference = {json.dumps(IMAGE)}\n"
    text += "".join(f'[[arms]]\nname = "{arm}"\n{fields}\n' for arm, fields in arms.items())
    text += "".join(f'[[workloads]]\nimage = "own"\n{fields}\n' for fields in workloads)
    Path(f"{name}.toml").write_text(text)
    shutil.rmtree(name, ignore_errors=True)
    return [BENCH, "run", "--engine=private", f"--protocol={name}.toml", f"--out={name}"]


def predict() -> Any:
    replay = REPLAY + f'traces = {json.dumps(TRACES)}\ncompare = "each"\nrounds = 2\n'
    subprocess.run(run_command("alone", ARMS, [IDLE, replay]), check=True, stdout=sys.stderr)
    node = [f"--node-cpus={os.cpu_count()}", f"--node-memory={available_memory()}B"]
    return json.loads(subprocess.check_output([BENCH, "capacity", "alone", *node, "--format=json"]))


def numbers(file: str, key: str) -> list[int]:
    lines = (line.split() for line in Path(file).read_text().splitlines())
    return [int(words[1]) for words in lines if words[0] == key]


def available_memory() -> int:
    per_cpu = sum(numbers("/proc/zoneinfo", "count:")) * os.sysconf("SC_PAGE_SIZE")
    return numbers("/proc/meminfo", "MemAvailable:")[0] * 1024 + per_cpu


def memory_left(bench: int) -> int:
    return available_memory() + numbers(f"/proc/{bench}/status", "RssAnon:")[0] * 1024


def cpu_used(bench: int) -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    of_bench = sum(map(int, Path(f"/proc/{bench}/stat").read_text().split()[13:15]))
    ticks = user + nice + system + irq + softirq - of_bench
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def observe_sample(bench: int, samples: Path) -> Use:
    cpu_before, memory_before = cpu_used(bench), memory_left(bench)
    byte_seconds, last = 0.0, time.monotonic()
    while not samples.read_text().endswith("\n"):
        time.sleep(0.1)
        now = time.monotonic()
        byte_seconds += (memory_before - memory_left(bench)) * (now - last)
        last = now
    return Use(cpu_used(bench) - cpu_before, byte_seconds)


def fill_node(plan: Any) -> None:
    arm, count = plan["runtime"], plan["likely"]["sessions_per_node"]
    replay = f'traces = {json.dumps(TRACES)}\ncompare = "sum"\nrounds = 1\npaced = true\n'
    # A run needs two arms. It is stopped after its first sample.
    twins = {name: f'runtime = "{arm}"\n{ARMS[arm]}' for name in ["a", "b"]}
    command = run_command("full", twins, [f"{REPLAY}{replay}concurrency = [{count}]"])
    samples = Path("full/samples.jsonl")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as bench:
        try:
            if not any(line.startswith("Measuring") for line in bench.stderr or []):
                sys.exit(f"this failed: {' '.join(command)}")
            use = observe_sample(bench.pid, samples)
        finally:
            bench.send_signal(signal.SIGINT)
            bench.communicate()
    metrics = json.loads(samples.read_text().splitlines()[0])["metrics"]
    length = (metrics["latency_p50"]["value"] + PAUSES) / len(TRACES)
    sessions = count * len(TRACES)
    session = plan["session"]
    print(f"{arm}: {count} at once, limited by {plan['likely']['limited_by']}")
    print(f"  {metrics['failures']['value']:.0f} failed")
    print(f"  the engine's CPU for a session alone: {session['engine_cpu_seconds']:.2f} s")
    cpu = session["cpu_seconds"] + session["engine_cpu_seconds"]
    compare("CPU seconds", cpu, use.cpu_seconds / sessions)
    compare("mean MiB", session["mean_footprint"] / MIB, use.byte_seconds / sessions / length / MIB)
    compare("seconds", session["seconds"], length)


def compare(what: str, predicted: float, found: float) -> None:
    error = found / predicted - 1
    print(f"  a session's {what}: {predicted:.2f} predicted, {found:.2f} ({error:+.0%})", flush=True)


if len(sys.argv) < 5:
    sys.exit(__doc__)
BENCH, IMAGE = os.path.abspath(sys.argv[1]), sys.argv[3]
LOGS = [os.path.abspath(log) for log in sys.argv[4:]]
TRACES = [f"session-{number}.json" for number in range(len(LOGS))]
Path(sys.argv[2]).mkdir(exist_ok=True)
os.chdir(sys.argv[2])
PAUSES = sum(write_trace(log, file) for log, file in zip(LOGS, TRACES, strict=True))
for sizing in predict()["runtimes"]:
    fill_node(sizing)
