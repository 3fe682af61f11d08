//! What comes late: a policy's effect on a new pod, a node, and a pod's network.

use std::collections::{HashMap, HashSet};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, thread};

use sandbox_bench::model::Metric;
use sandbox_bench::store::Run;
use serde_json::Value;

use crate::namespace::{
    AGENT, ARMS, Namespace, ONE_NODE, Undo, class_for_pool, cluster, cluster_file, create,
    eventually, kubectl, retaken, steps, workload,
};
use crate::relay::Relay;

/// How long a new pod stays open.
const OPEN_FOR: Duration = Duration::from_secs(10);
/// Succeeds if a pod on node-1 reaches that node's kubelet.
const REACH: &str = "nc -w 2 10.244.1.1 10250 </dev/null";
const CUT_OFF: &str = r#"for it in $(ls /run/netns); do
    if ip -n "$it" -o address | grep -qF " $0/"; then ip -n "$it" route flush table main; fi; done"#;

/// The cluster has no program that enforces policies. This one does, on node-1, by taking a pod's
/// routes: at once from the pods that were there before the policy, and late from each new one.
fn enforce_late(own: &Namespace, is_stalled: &AtomicBool, is_done: &AtomicBool) {
    let mut due = HashMap::new();
    let mut closed = HashSet::new();
    let mut has_policy = false;
    while !is_done.load(Ordering::Relaxed) {
        let delay = if has_policy { OPEN_FOR } else { Duration::ZERO };
        has_policy = has_policy || own.kubectl(&["get", "netpol", "-o", "json"]).contains("Egress");
        for pod in own.pods().iter().filter(|_| has_policy) {
            let is_selected = pod["metadata"]["labels"]["sandbox-bench/no-network"].is_string();
            let Some(address) = pod["status"]["podIP"].as_str().filter(|_| is_selected) else {
                continue;
            };
            let name = pod["metadata"]["name"].to_string();
            let is_due =
                *due.entry(name.clone()).or_insert(Instant::now() + delay) <= Instant::now();
            if is_due && !is_stalled.load(Ordering::Relaxed) && closed.insert(name) {
                cluster(&["on", "node-1", "sh", "-c", CUT_OFF, address]);
            }
        }
        thread::sleep(Duration::from_secs(1));
    }
}

/// `meanwhile` gets the switch that stalls the enforcer.
fn run_with_late_policy(
    own: &Namespace,
    options: &str,
    meanwhile: impl FnOnce(&mut Child, &AtomicBool),
) -> Run {
    own.start_pod("open", None);
    own.kubectl(&["exec", "open", "--", "sh", "-c", REACH]);
    own.kubectl(&["delete", "pod", "open"]);

    let is_stalled = AtomicBool::new(false);
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| enforce_late(own, &is_stalled, &is_done));
        let _undo = Undo(|| is_done.store(true, Ordering::Relaxed));
        let mut bench = own.spawn_run(format!("{ONE_NODE} {options}").trim());
        meanwhile(&mut bench, &is_stalled);
        own.finish(bench, 0);
    });
    let run = own.whole_run();
    assert_eq!(run.manifest.engine.cluster.as_ref().unwrap().network_closed, Some(true));
    run
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_policy_that_is_late_for_each_pod_holds_its_commands_back_and_is_in_no_figure() {
    let start = format!("kind = 'startup'\ncommand = ['sh', '-c', '! {REACH}']");
    let protocol = [ARMS, &steps("work", 1, &format!("! {REACH}")), &workload("start", 1, &start)];
    let own = Namespace::new("late-policy", &protocol.concat());
    let run = run_with_late_policy(&own, "", |bench, is_stalled| {
        own.await_log("Probing", bench);
        is_stalled.store(true, Ordering::Relaxed);
        own.await_log("so no command was run", bench);
        is_stalled.store(false, Ordering::Relaxed);
    });
    assert!(retaken(&run)[0].contains("had not closed the pod's network"), "{:?}", retaken(&run));
    for sample in &run.samples {
        let seconds = sample.reading.value(Metric::HostTime).unwrap();
        assert!(seconds < OPEN_FOR.as_secs_f64(), "{}: {seconds} s", sample.workload);
    }
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn an_idle_pods_own_command_waits_for_the_policy_too() {
    let idle = format!(
        "kind = 'idle'\ncommand = ['sh', '-c', '! {REACH} && sleep 60']\nread_after = '4s'\ncpu_window = '1s'"
    );
    let own = Namespace::new("late-idle", &[ARMS, &workload("idle", 1, &idle)].concat());
    assert!(retaken(&run_with_late_policy(&own, AGENT, |_, _| {})).is_empty());
}

/// The API server then answers a watch from before this moment with 410.
fn forget_history() {
    let etcd = |args: &[&str]| {
        let ended = Command::new("etcdctl").args(args).output().unwrap();
        assert!(ended.status.success(), "{ended:?}");
        ended.stdout
    };
    let status = etcd(&["endpoint", "status", "--write-out=json"]);
    let status: Value = serde_json::from_slice(&status).unwrap();
    etcd(&["compaction", &status[0]["Status"]["header"]["revision"].to_string()]);
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_node_that_the_autoscaler_promises_is_waited_for_even_as_a_watch_expires() {
    let relay = Relay::start();
    let protocol = [&ARMS.replace("runsc", "late"), &*steps("work", 1, "true")].concat();
    let own = Namespace::through(&relay.address, "late-node", &protocol);
    create(&[class_for_pool("late", "late")]);
    let _undo = Undo(|| {
        cluster(&["halt", "node-3"]);
        kubectl(&["delete", "node", "node-3", "--ignore-not-found"], "");
    });

    let mut bench = own.spawn_run("");
    let pod = own.answer_as_autoscaler("TriggeredScaleUp", "first pool", &mut bench);
    assert_eq!(pod["spec"]["runtimeClassName"], "late");
    own.await_log("A node is coming (first pool)", &mut bench);
    // Longer than bench waits without a promise.
    thread::sleep(Duration::from_secs(32));
    forget_history();
    relay.cut();
    thread::sleep(Duration::from_secs(3));
    own.answer_as_autoscaler("FailedScaleUp", "out of stock", &mut bench);
    own.answer_as_autoscaler("TriggeredScaleUp", "second pool", &mut bench);
    own.await_log("A node is coming (second pool)", &mut bench);
    cluster(&["grow"]);

    let log = own.finish(bench, 0);
    assert!(log.contains("Using 1 node: node-3"), "{log}");
    assert_eq!(own.whole_run().manifest.arms[1].runtime, "late");
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_sandbox_that_fails_once_before_the_run_gets_another_try() {
    let own = Namespace::new("late-network", &[ARMS, &steps("work", 1, "true")].concat());
    let path = cluster_file("node-1/cni/pods.conflist");
    let sound = fs::read_to_string(&path).unwrap();
    fs::write(&path, sound.replace("10.244.1.0/24", "10.244.1.0/31")).unwrap();
    let undo = Undo(|| fs::write(&path, &sound).unwrap());

    let bench = own.spawn_doctor(&format!("{ONE_NODE} --runtimes runc"));
    // The pod with which bench only asks for a node may fail too, and is gone by then.
    eventually("a sandbox to fail", || {
        let events =
            own.kubectl(&["get", "events", "--field-selector=reason=FailedCreatePodSandBox"]);
        own.pods().iter().any(|pod| events.contains(pod["metadata"]["name"].as_str().unwrap()))
    });
    drop(undo);
    let log = own.finish(bench, 0);
    assert!(!log.contains("Not measured"), "{log}");
}
