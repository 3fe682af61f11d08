//! Runs that nothing disturbs.

use std::os::unix::fs::{PermissionsExt, symlink};

use sandbox_bench::model::{FailureKind, Isolation, Metric};
use serde_json::{Value, json};

use crate::namespace::{ARMS, Namespace, kubectl, steps, workload};

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn core_a_protocol_runs_under_both_runtimes_on_both_nodes() {
    let protocol = [
        ARMS,
        &workload("start", 2, "kind = 'startup'\ncommand = ['true']"),
        &workload("exec", 1, "kind = 'exec'\ncommand = ['true']\nrepeats = 2"),
        &steps("work", 1, "touch /tmp/busy; sleep 2; test ! -e /var/run/secrets"),
        &workload("idle", 1, "kind = 'idle'"),
    ];
    let own = Namespace::new("both", &protocol.concat());
    let bench = own.spawn_run("--nodes pool=sandboxes");
    let pod = own.busy_pod(|_| true);
    let policy = own.kubectl(&["get", "networkpolicies", "-o", "jsonpath={.items[0].spec}"]);
    let policy: Value = serde_json::from_str(&policy).unwrap();
    let log = own.finish(bench, 0);
    assert!(
        log.contains("context guest, namespace both") && log.contains("node-1, node-2"),
        "{log}"
    );

    let (label, value) =
        policy["podSelector"]["matchLabels"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(pod["metadata"]["labels"][label], *value);
    assert!(pod["spec"]["activeDeadlineSeconds"].is_number());
    let run = own.whole_run();
    let seen = Vec::from_iter(run.manifest.arms.iter().map(|arm| arm.identity.isolation));
    assert_eq!(seen, [Some(Isolation::Namespaces), Some(Isolation::Gvisor)]);
    assert_eq!(run.manifest.not_measured[0].workload.as_deref(), Some("idle"));
    assert!([0, 1].iter().all(|node| run.samples.iter().any(|it| it.node == Some(*node))));
    for reading in run.samples.iter().filter(|it| it.workload == "start").map(|it| &it.reading) {
        let parts: f64 = Metric::POD_PHASES.iter().map(|part| reading.value(part).unwrap()).sum();
        assert!((parts - reading.value(Metric::FirstOutput).unwrap()).abs() < 1e-6);
        assert!(reading.unmeasured.contains_key("cpu_time"));
    }
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_trace_runs_in_restricted_pods_once_the_open_network_is_allowed() {
    let replay = "kind = 'replay'\ntraces = ['trace.json']\ncompare = 'each'";
    let own = Namespace::new("restricted", &[ARMS, &workload("replay", 1, replay)].concat());
    own.set_level("restricted");
    let long = "n".repeat(120);
    let commands = [
        "test $(id -u) != 0".to_owned(),
        "grep -q 'from the image' README".into(),
        format!("./link && test -h link && test $(wc -c <deep/{long}) = 3000000"),
    ];
    let steps = commands.map(|it| json!({"kind": "command", "command": it, "exit_code": 0}));
    own.write(
        "protocol/trace.json",
        &json!({"format": 1, "cwd": "/srv/project", "steps": steps}).to_string(),
    );
    own.write(&format!("repo/deep/{long}"), &"x".repeat(3_000_000));
    own.write(&format!("repo/{long}"), "#!/bin/sh\n");
    let program = own.path(&format!("repo/{long}"));
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    symlink(&long, own.path("repo/link")).unwrap();

    let options = "--trace protocol/trace.json --repo repo --image bench.test/busybox:1";
    assert!(own.finish(own.spawn_run(options), 1).contains("add --allow-network"));
    assert!(!own.path("out").exists());
    let log = own.finish(own.spawn_run(&format!("{options} --allow-network")), 0);
    assert!(log.contains("left container-per-command out"), "{log}");
    let run = own.whole_run();
    assert!(run.manifest.engine.leaves_network_open());
    let codes = run.samples.iter().flat_map(|it| &it.reading.steps).map(|step| step.exit_code);
    assert_eq!(Vec::from_iter(codes), [Some(0); 12]);
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn doctor_tells_a_missing_class_a_missing_handler_and_a_false_one_apart() {
    for (name, handler) in
        [("false", "runc"), ("unhandled", "nothing"), ("kata-vm-isolation", "runc")]
    {
        let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
                           "metadata": {"name": name}, "handler": handler});
        kubectl(&["create", "--filename", "-"], &class.to_string());
    }
    let arms = ["false", "unhandled", "absent"]
        .map(|it| format!("{{ name = '{it}', isolation = 'gvisor' }}"));
    let others =
        "{ name = 'runc', isolation = 'namespaces' }, { name = 'kata-clh', isolation = 'kata' }";
    let arms = format!("arms = [{others}, {}]", arms.join(","));
    let own = Namespace::new("doctor", &(arms + &steps("work", 1, "true")));
    let doctor = "doctor --engine kubernetes --protocol protocol";
    let log = own.finish(own.spawn(doctor), 0);
    for words in [
        "false: the protocol says gVisor, but the container ran on the host's kernel",
        "its sandbox does not start",
        "has no RuntimeClass called absent",
        "kata-clh runs under the RuntimeClass kata-vm-isolation: AKS's Kata",
        "was not seen to close it",
    ] {
        assert!(log.contains(words), "{words}: {log}");
    }
    let log = own.finish(own.spawn(&format!("{doctor} --nodes pool=none")), 1);
    assert!(log.contains("no node takes our pods") && log.contains("check that --nodes"), "{log}");
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn failures_of_the_work_are_the_arms_and_are_not_taken_again() {
    let missing = workload("missing", 1, "kind = 'startup'\ncommand = ['no-such-program']");
    let greedy = steps("greedy", 1, "dd if=/dev/urandom of=/dev/null bs=600M count=20");
    let own = Namespace::new("failures", &[ARMS, &missing, &greedy].concat());
    let log = own.finish(own.spawn_run(""), 1);
    let run = own.stored();
    assert!(run.samples.len() == 4 && crate::namespace::retaken(&run).is_empty(), "{log}");
    for sample in &run.samples {
        let kind =
            if sample.workload == "greedy" { FailureKind::OutOfMemory } else { FailureKind::Exit };
        assert_eq!(sample.reading.failure().map(|failure| failure.kind), Some(kind), "{log}");
    }
}

#[test]
#[ignore = "needs the cluster and Docker: scripts/test --kubernetes"]
fn recipes_reach_the_nodes_only_through_a_registry() {
    let work = steps("work", 2, "test -e /built").replace("'tiny'", "'built'");
    let own =
        Namespace::new("registry", &[ARMS, "\nimages.built.recipe = 'image'", &work].concat());
    let recipe = "FROM scratch\nCOPY busybox /bin/\nCOPY Dockerfile /built\n\
                  RUN [\"/bin/busybox\", \"--install\", \"-s\", \"/bin\"]\n";
    own.write("protocol/image/Dockerfile", recipe);
    let busybox = std::env::var("BENCH_CLUSTER_TOOLS").unwrap() + "/bin/busybox";
    std::fs::copy(busybox, own.path("protocol/image/busybox")).unwrap();
    assert!(own.finish(own.spawn_run(""), 1).contains("--registry"));

    let status = own.spawn_run("--registry 127.0.0.1:5959/team").wait().unwrap();
    let log = own.log();
    own.finish(own.spawn("clean --engine system"), 0);
    assert!(status.success(), "{log}");
    assert!(own.whole_run().manifest.images["built"].starts_with("sha256:"));
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn checks_and_first_commands_work_in_restricted_pods_and_pausing_is_not_measured() {
    let protocol = [
        ARMS,
        &workload("compat", 1, "kind = 'compat'"),
        &workload("first", 1, "kind = 'first-command'\nat_once = 1\ncommand = ['true']"),
        &workload("pause", 1, "kind = 'pause'\ncommand = ['true']\ncpu_window = '1s'"),
    ];
    let own = Namespace::new("checks", &protocol.concat());
    own.set_level("restricted");
    let log = own.finish(own.spawn_run(""), 0);
    assert!(log.contains("cannot pause"), "{log}");
    let run = own.whole_run();
    assert!(run.samples.iter().any(|sample| sample.reading.value("first_command").is_some()));
    let of = |arm| run.samples.iter().find(|it| it.workload == "compat" && it.arm == arm).unwrap();
    // Which checks gVisor fails depends on its release. Every release has file locks.
    for arm in ["runc", "runsc"] {
        let checks = &of(arm).reading.checks;
        assert_eq!(checks["file-locks"].works, Some(true), "{log}");
        assert!(checks["openat2"].works.is_some(), "{log}");
    }
}
