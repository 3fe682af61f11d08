//! Sessions, on real Podman. Apptainer and LXC are tried with `--ignored`.

use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use sandbox_bench::backend::docker::DockerSession;
use sandbox_bench::backend::{self, Backend};
use sandbox_bench::measure::kinds::loaded::verify::{Case, CaseOutcome, FootprintCheck, REPEATS};
use sandbox_bench::model::{ProgramRole, Sample};
use sandbox_bench::protocol::sandbox::built_in_text;
use sandbox_bench::protocol::{Fill, Protocol};
use sandbox_bench::store::Run;

use crate::lab::{Lab, startup};
use crate::support::{assert_has, exits, fixture};

const MIB: f64 = (1 << 20) as f64;
const ALLOW: &str = "--allow-host-commands";

/// Each step fails unless the sandbox is as the protocol asks.
const WORKLOADS: &str = r#"
[[workloads]]
name = "idle"
kind = "idle"
image = "tiny"
rounds = 1
command = ["sh", "-c", "held=$(yes | head -c 30000000); sleep 60; :"]
read_after = "2s"
cpu_window = "100ms"

[[workloads]]
name = "steps"
kind = "steps"
image = "tiny"
rounds = 1
workdir = "/work"
files = "files"
storage = ["volume"]
steps = [
  { name = "files", run = "grep -q given note && echo more >> note" },
  { name = "variables", run = 'test "$SETTING" = "a $(echo "\$(b)")" && test -z "$DOCKER_HOST"' },
  { name = "network", run = "test $(wc -l < /proc/net/route) -le 1" },
]

[[workloads]]
name = "greedy"
kind = "steps"
image = "tiny"
rounds = 1
workdir = "/work"
storage = ["rootfs"]
steps = [{ name = "fill", run = "dd if=/dev/zero of=/dev/null bs=400M count=1" }]

[container]
env = { SETTING = "a $(b)" }
"#;

fn lab_with(workloads: &str) -> Lab {
    let lab = Lab::new(workloads);
    lab.write("files/note", "given\n");
    lab
}

fn podman_with(lab: &Lab, old: &str, new: &str) {
    let text = built_in_text("podman").unwrap();
    assert_has(text, old);
    lab.write("own.toml", &text.replacen(old, new, 1));
}

fn sample<'a>(run: &'a Run, workload: &str, arm: &str) -> &'a Sample {
    run.samples.iter().find(|it| it.workload == workload && it.arm == arm).unwrap()
}

/// The lab's living processes, mounts, cgroups and records of sandboxes.
fn leftovers(lab: &Lab) -> String {
    let script = r#"for found in $(grep -ls "bench_$1/bench" /proc/[0-9]*/cgroup); do
            grep -ls '^State:.[^ZX]' "${found%cgroup}status"
        done
        grep -F "$0/sessions" /proc/mounts
        ls -d /sys/fs/cgroup/*/*bench_$1/bench* /sys/fs/cgroup/*bench_$1*/bench* /run/bench-$1-* \
            "$0"/sessions/*/records/* "$0"/sessions/*/sandboxes/* 2>/dev/null; exit 0"#;
    let state = lab.state();
    let mut shell = Command::new("sh");
    exits(0, shell.args(["-c", script]).arg(&state.folder).arg(&state.owner)).stdout
        + &lab.leftovers()
}

/// A killed sandbox's first process stays until the host's init has reaped the others.
#[track_caller]
fn assert_nothing_is_left(lab: &Lab) {
    let start = Instant::now();
    while leftovers(lab).starts_with("/proc/") && start.elapsed().as_secs() < 10 {
        std::thread::sleep(Duration::from_millis(200));
    }
    assert_eq!(leftovers(lab), "");
}

fn measures_like_a_container(lab: &Lab, word: &str, arm: &str) -> Run {
    let run = lab.run(&["--runtimes", &format!("runc,{word}"), ALLOW]);
    assert_eq!(run.manifest.not_measured, []);
    let facts = run.manifest.arms.iter().find(|facts| facts.name == arm).unwrap();
    assert!(facts.proof.is_some() && facts.version.is_some());
    assert_eq!(facts.programs[0].role, ProgramRole::Tool);
    assert_eq!(facts.unenforced, [""; 0]);

    let reading = |workload| &sample(&run, workload, arm).reading;
    assert_eq!(reading("steps").failure(), None);
    assert!(reading("steps").value("cpu_time").unwrap() > 0.0);
    assert_has(&reading("greedy").failure().unwrap().cause, "memory");
    let footprint = reading("idle").value("footprint").unwrap();
    assert!((28.0 * MIB..100.0 * MIB).contains(&footprint), "{footprint}");
    assert_nothing_is_left(lab);
    run
}

#[test]
fn podman_gets_the_files_the_user_the_variables_and_the_limits_and_is_counted() {
    let lab = lab_with(&format!("{WORKLOADS}user = '1000:1000'"));
    measures_like_a_container(&lab, "podman", "podman");
    exits(0, &mut lab.bench(&["clean", "--engine", "system"]));
    assert_eq!(lab.path("state/sessions").read_dir().unwrap().count(), 0);
}

#[test]
#[ignore = "needs Apptainer"]
fn apptainer_does_too() {
    let lab = lab_with(WORKLOADS);
    std::fs::set_permissions(lab.path(""), std::fs::Permissions::from_mode(0o755)).unwrap();
    measures_like_a_container(&lab, "apptainer", "apptainer");
}

#[test]
#[ignore = "needs LXC"]
fn the_manuals_file_for_lxc_does_too() {
    let lab = lab_with(WORKLOADS);
    let file = fixture("sandbox/lxc.toml");
    let run = measures_like_a_container(&lab, file.to_str().unwrap(), "lxc");
    // LXC makes up a boot id, and is on the host's kernel all the same.
    let proof = run.manifest.arms[1].proof.as_ref().unwrap();
    assert!(proof.new_namespaces.iter().all(|kind| kind.name() != "user"));
}

#[test]
fn a_session_that_is_the_host_runs_nothing() {
    let lab = lab_with(&startup(1));
    let text = "shape = 'session'\nimage = 'reference'\ncreate = [['true']]\nexec = ['env']\n\
                remove = [['true']]";
    lab.write("own.toml", text);
    let said = exits(1, &mut lab.bench(&["sandbox", "check", "own.toml", ALLOW])).stderr;
    assert_has(&said, "(own.toml:4), because it has the host's own root folder");
    assert!(!std::path::Path::new("/.bench").exists());
    assert_nothing_is_left(&lab);
}

#[test]
fn a_remove_that_hangs_is_named_and_its_sandbox_is_killed() {
    let lab = lab_with(&startup(1));
    lab.edit("engine_timeout = \"120s\"", "engine_timeout = \"8s\"");
    podman_with(&lab, "remove = [[", "remove = [['sleep', '600'], [");
    let said = exits(1, &mut lab.bench(&["sandbox", "check", "own.toml", ALLOW])).stderr;
    assert!(
        regex::regex!(r"`remove` \(own.toml:\d+\) did not end within 8s").is_match(&said),
        "{said}"
    );
    assert_nothing_is_left(&lab);
}

#[test]
fn clean_removes_what_a_kill_has_left() {
    let lab = lab_with(&startup(1));
    // It stops once the sandbox runs.
    podman_with(
        &lab,
        "\"{life}\",\n]]",
        "\"{life}\",\n], ['touch', '{state}/up'], ['sleep', '600']]",
    );
    let mut command = lab.bench(&["sandbox", "check", "own.toml", ALLOW]);
    let mut bench = command.stderr(Stdio::null()).spawn().unwrap();
    let is_up = || {
        let homes = lab.path("state/sessions").read_dir().into_iter().flatten().flatten();
        homes.into_iter().any(|home| home.path().join("own/up").exists())
    };
    let start = Instant::now();
    while !is_up() && bench.try_wait().unwrap().is_none() && start.elapsed().as_secs() < 100 {
        std::thread::sleep(Duration::from_millis(50));
    }
    bench.kill().unwrap();
    bench.wait().unwrap();
    assert_has(&leftovers(&lab), "/proc/");

    let said = exits(0, &mut lab.bench(&["clean", "--engine", "system"])).stdout;
    assert_has(&said, "Sandboxes from files: removed 1 leftover and 1 image.");
    assert_nothing_is_left(&lab);
}

#[test]
#[ignore = "takes about 20 s"]
fn a_remote_session_gives_only_times_and_a_trace_needs_its_network_closed() {
    let lab = lab_with(&(startup(1) + WORKLOADS));
    let text = built_in_text("podman").unwrap();
    let text = text.replace(" \"--cgroup-parent={cgroup}\", \"{mounts}\",", "");
    let text = text.replace("mount = [\"--volume={source}:{target}\"]", "remote = true");
    lab.write("own.toml", &text);
    let run = lab.run(&["--runtimes", "runc,own.toml", "--workloads", "startup,idle,steps", ALLOW]);
    assert_has(
        &run.manifest.not_measured[0].to_string(),
        "own in idle: its sandboxes are on another",
    );
    let reading = &sample(&run, "steps", "own").reading;
    assert_eq!(reading.failure(), None);
    assert!(reading.value("host_time").is_some() && reading.value("cpu_time").is_none());
    assert_has(&lab.report("markdown").stdout, "own runs on another machine");
    assert_nothing_is_left(&lab);

    // A namespace of our own with an interface, which leads nowhere.
    let name = format!("bench-test-{}", lab.state().owner);
    let script = r#"ip netns add "$0"; ip -n "$0" link add name one type veth peer name two
        ip -n "$0" address add 192.0.2.1/24 dev one; ip -n "$0" link set one up"#;
    exits(0, Command::new("sh").args(["-ec", script, &name]));
    lab.write(
        "own.toml",
        &text.replace("--network=none", &format!("--network=ns:/run/netns/{name}")),
    );
    lab.write("trace.txt", "true\n");
    let line = ["run", "--quick", "--runtimes", "runc,own.toml", "--trace", "trace.txt", ALLOW];
    let refused = lab.bench(&line).output().unwrap();
    exits(0, Command::new("ip").args(["netns", "delete", &name]));
    assert_has(&String::from_utf8_lossy(&refused.stderr), "add --allow-network");
}

#[test]
#[ignore = "needs an idle host"]
fn podmans_footprint_is_within_a_twentieth_of_what_the_host_gives_up() {
    let lab = Lab::new("");
    let engine: Arc<dyn Backend> = Arc::new(DockerSession::on(lab.engine(), &[], &lab.state()));
    let _removes_cgroups = engine.node().cpu_meter();
    let mut protocol = Protocol::shipped_default().unwrap();
    protocol.add_sandboxes(&["podman".into()]).unwrap();
    let arm = protocol.arm("podman").unwrap();
    let backend = backend::for_arm(arm, &engine);
    backend.runtime(arm).unwrap();
    let image = &backend.probe_image().unwrap();
    let limits = &protocol.limits;
    let check =
        FootprintCheck { backend: &*backend, limits, image, run: "check", repeats: REPEATS };
    let case = Case { hold: ByteSize::mib(200), fill: Fill::Random, containers: 3 };
    let outcome = check.measure("podman", case).unwrap();
    let CaseOutcome::Measured(figures, _) = outcome else { panic!("{outcome:?}") };
    println!("{outcome:?}");
    assert!((figures.footprint / figures.fall - 1.0).abs() <= 0.05);
}
