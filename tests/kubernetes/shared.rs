//! A cluster that is shared with others: taints, limits, quotas, and admission that changes pods.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::namespace::{
    AGENT, ARMS, Namespace, ONE_NODE, Undo, class_for_pool, create, kubectl, steps, workload,
};

fn assert_says(log: &str, all: &[&str]) {
    for words in all {
        assert!(log.contains(words), "no {words:?} in: {log}");
    }
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_taint_is_named_with_its_flag_and_the_agent_gets_the_arms_tolerations() {
    let own = Namespace::new("tainted", &[ARMS, &steps("work", 1, "true")].concat());
    kubectl(&["taint", "node", "node-1", "pool=sandboxes:NoSchedule"], "");
    kubectl(&["taint", "node", "node-2", "gpu:NoSchedule"], "");
    let _undo = Undo(|| {
        kubectl(&["taint", "node", "node-1", "pool-"], "");
        kubectl(&["taint", "node", "node-2", "gpu-"], "");
        kubectl(&["delete", "runtimeclass", "runsc", "--ignore-not-found"], "");
    });

    let refusal = || {
        let mut bench = own.spawn_run(ONE_NODE);
        own.answer_as_autoscaler("NotTriggerScaleUp", "no pool fits", &mut bench);
        own.finish(bench, 1)
    };
    assert_says(&refusal(), &["The autoscaler says: no pool fits", "Fix: add --tolerate"]);
    own.allow_density();
    let log = refusal();
    assert!(log.ends_with("Fix: add --tolerate pool=sandboxes"), "{log}");

    let options = format!("--nodes pool=sandboxes --tolerate pool=sandboxes:NoSchedule {AGENT}");
    assert_says(&own.finish(own.spawn_run(&options), 0), &["To use them, add --tolerate gpu"]);
    let cluster = own.whole_run().manifest.engine.cluster.unwrap();
    assert_eq!(cluster.tolerations, ["pool=sandboxes:NoSchedule"]);

    // As on GKE, the class tolerates its own pool's taint.
    create(&[class_for_pool("runsc", "sandboxes")]);
    let other = Namespace::new("on-tainted", "");
    other.start_pod("sandboxed", Some("runsc"));
    let log = own.finish(own.spawn(&format!("stats --engine kubernetes {AGENT}")), 0);
    other.kubectl(&["delete", "pods", "--all"]);
    assert_says(&log, &["Using 1 node: node-1", "sandboxed"]);
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_limit_range_is_named_with_the_flags_that_keep_within_it() {
    let own = Namespace::new("ranged", &[ARMS, &steps("work", 1, "true")].concat());
    let range = json!({"type": "Container", "max": {"cpu": "500m", "memory": "200Mi"},
                       "maxLimitRequestRatio": {"cpu": "1"}});
    create(&[json!({"apiVersion": "v1", "kind": "LimitRange", "spec": {"limits": [range]},
                    "metadata": {"name": "range", "namespace": own.name}})]);
    let flags = "--cpus 0.5 --memory 200MiB";
    let log = own.finish(own.spawn_doctor(""), 1);
    assert_says(&log, &["the namespace's LimitRange refuses", &format!("Fix: add {flags},")]);

    let log = own.finish(own.spawn_run(&format!("{ONE_NODE} {flags}")), 0);
    assert!(!log.contains("admission set"), "{log}");
    for arm in own.whole_run().manifest.arms {
        let limits = arm.pod.unwrap().limits;
        assert_eq!((limits.cpus, limits.memory_bytes), (Some(0.5), Some(f64::from(200 << 20))));
    }
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_quota_is_named_with_what_is_left_and_bounds_the_nodes() {
    let own = Namespace::new("rationed", &[ARMS, &steps("work", 2, "true")].concat());
    own.kubectl(&["create", "quota", "share", "--hard", "limits.cpu=750m"]);
    own.kubectl(&["wait", "--for=jsonpath={.status.used}", "quota", "share"]);
    let log = own.finish(own.spawn_doctor(""), 1);
    assert_says(&log, &["the namespace's quota refuses", "Fix: add --cpus 0.5,"]);

    let log = own.finish(own.spawn_run("--cpus 0.5"), 0);
    assert_says(&log, &["has room for the pods of 1 node, so the run does not use node-2"]);
    assert_eq!(own.whole_run().manifest.pool.len(), 1);
}

/// Gives gVisor's pods less CPU, as Autopilot may, another user, as OpenShift does, and the hints
/// with which GKE makes an `emptyDir` a tmpfs.
fn mutate_sandboxed_pods(namespace: &str) {
    let hint = |key| format!("'dev.gvisor.spec.mount.bench.{key}'");
    let change = format!(
        "Object{{
            metadata: Object.metadata{{annotations: {{{}: 'bind', {}: 'pod', {}: 'rw,rprivate'}}}},
            spec: Object.spec{{
                securityContext: Object.spec.securityContext{{runAsUser: 4321}},
                containers: [Object.spec.containers{{
                    name: 'sandbox',
                    resources: Object.spec.containers.resources{{limits: {{'cpu': '500m'}}}}
                }}]
            }}
        }}",
        hint("type"),
        hint("share"),
        hint("options")
    );
    let version = "admissionregistration.k8s.io/v1beta1";
    let named = json!({"name": namespace});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let own = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    create(&[
        json!({"apiVersion": version, "kind": "MutatingAdmissionPolicy", "metadata": named, "spec": {
            "matchConstraints": {"resourceRules": [rule], "namespaceSelector": own},
            "matchConditions": [{"name": "sandboxed", "expression": "has(object.spec.runtimeClassName)"}],
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": change}}],
        }}),
        json!({"apiVersion": version, "kind": "MutatingAdmissionPolicyBinding", "metadata": named,
               "spec": {"policyName": namespace}}),
    ]);
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn what_admission_makes_of_a_pod_is_reported_in_place_of_what_was_asked() {
    mutate_sandboxed_pods("mutated");
    let work = steps("work", 1, "true").replace("rootfs", "volume");
    let own = Namespace::new("mutated", &[ARMS, &work].concat());
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": {
        "runtimeClassName": "gvisor", "containers": [{"name": "sandbox", "image": "any"}]}});
    let trial = ["create", "--namespace=mutated", "--dry-run=server", "-o", "yaml", "-f", "-"];
    crate::namespace::eventually("the policy", || {
        kubectl(&trial, &pod.to_string()).contains("4321")
    });

    let log = own.finish(own.spawn_run(ONE_NODE), 0);
    assert_says(
        &log,
        &[
            "In the pods of runsc, admission set a CPU limit of 0.5",
            "runsc has user 4321, and runc has user 0",
            "In the pods of runsc, a volume is a tmpfs",
        ],
    );
    let arms = own.whole_run().manifest.arms;
    let cpus = Vec::from_iter(arms.into_iter().map(|arm| arm.pod.unwrap().limits.cpus));
    assert_eq!(cpus, [Some(1.0), Some(0.5)]);
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_folder_of_sessions_is_spread_over_the_nodes() {
    let replay = "kind = 'replay'\ntraces = ['logs/a.json']\ncompare = 'each'";
    let own = Namespace::new("sessions", &[ARMS, &workload("mine", 1, replay)].concat());
    for (name, command) in [("a", "ls /"), ("b", "echo b >b"), ("c", "id"), ("bad", "pytest")] {
        let step = json!({"kind": "command", "command": command, "exit_code": 0});
        own.write(
            &format!("protocol/logs/{name}.json"),
            &json!({"format": 1, "steps": [step]}).to_string(),
        );
    }
    let options = "--trace protocol/logs --rounds 1 --workloads mine";
    assert_says(&own.finish(own.spawn_run(options), 1), &["add --allow-network"]);
    let log = own.finish(own.spawn_run(&format!("{options} --allow-network")), 0);

    let mut used = BTreeSet::new();
    for session in own.stored().sessions {
        let nodes = BTreeSet::from_iter(session.samples.iter().map(|sample| sample.node));
        assert_eq!(nodes.len(), 1, "{log}");
        used.extend(nodes);
    }
    assert_eq!(used, BTreeSet::from([Some(0), Some(1)]));
    own.finish(own.spawn("report json out -o report.json"), 0);
    let report = std::fs::read(own.path("report.json")).unwrap();
    let report: Value = serde_json::from_slice(&report).unwrap();
    assert_eq!([&report["fleet"][0]["sessions"], &report["fleet"][0]["replayed"]], [4, 3]);
    assert_eq!(report["not_replayed"][0]["trace"], "bad");
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn a_logs_own_image_needs_no_registry() {
    let own = Namespace::new("logged", "");
    let step = json!({"kind": "command", "command": "test -e /srv/project/README", "exit_code": 0});
    let trace = json!({"format": 1, "image": "bench.test/busybox:1", "steps": [step]});
    own.write("log.json", &trace.to_string());
    let run = "run --engine kubernetes --trace log.json --pull --allow-network --out out";
    let brief = "--runtimes runc,runsc --no-control --rounds 1 --ways one-container --workloads agent-replay";
    let log = own.finish(own.spawn(&format!("{run} {brief} {ONE_NODE}")), 0);
    assert_says(&log, &["Using the log's image"]);
    assert!(!log.contains("--registry"), "{log}");
}
