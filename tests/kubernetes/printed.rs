//! What `capacity` and `tune` print is applied to the cluster, and then used.

use std::fs;

use sandbox_bench::analysis::analyse;
use sandbox_bench::model::Isolation;
use sandbox_bench::protocol::Arm;
use sandbox_bench::report::{Format, render_analysis};
use serde_json::{Value, json};

use crate::namespace::{
    AGENT, ARMS, Namespace, ONE_NODE, Undo, class_for_pool, cluster, cluster_file, create, kubectl,
    steps, workload,
};
use crate::synthetic::{self, HOST_TIME};

const STRICTLY: [&str; 4] = ["apply", "--validate=strict", "--filename", "-"];

/// The blocks of code in the Markdown of `bench capacity`, and its JSON.
fn capacity(own: &Namespace) -> (Vec<String>, Value) {
    let [markdown, json] = ["markdown", "json"].map(|format| {
        let options = format!("--node-cpus 999 --node-memory 999GiB --format {format} -o plan");
        own.finish(own.spawn(&format!("capacity out {options}")), 0);
        fs::read_to_string(own.path("plan")).unwrap()
    });
    let blocks = markdown.split("```").skip(1).step_by(2);
    let blocks = blocks.map(|block| block.split_once('\n').unwrap().1.to_owned());
    (blocks.collect(), serde_json::from_str(&json).unwrap())
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn the_class_and_the_pods_that_capacity_prints_apply() {
    let replay =
        "kind = 'replay'\ntraces = ['trace.json']\ncompare = 'each'\nways = ['one-container']";
    let idle = "kind = 'idle'\ncommand = ['sleep', '60']\nread_after = '2s'\ncpu_window = '1s'";
    // On a busy machine the counts would be withheld.
    let tolerant = "\nwarnings = { busy_share = 1.0, steal_share = 1.0 }";
    let arms = ARMS.replace("runsc", "sized") + tolerant;
    let protocol = [arms, workload("mine", 1, replay), workload("idle", 1, idle)];
    let own = Namespace::new("capacity", &protocol.concat());
    let step = json!({"kind": "command", "command": "sleep 2", "exit_code": 0});
    own.write("protocol/trace.json", &json!({"format": 1, "steps": [step]}).to_string());
    create(&[class_for_pool("sized", "sandboxes")]);
    own.allow_density();
    own.finish(own.spawn_run(&format!("{ONE_NODE} {AGENT} --allow-network")), 0);

    let (blocks, plan) = capacity(&own);
    let sized = &plan["runtimes"][1];
    assert_eq!((&sized["sessions_per_node"], &sized["limited_by"]), (&json!(110), &json!("pods")));
    let [plain_pod, class, pod] = &blocks[..] else { panic!("{blocks:?}") };
    let applied = || kubectl(&["get", "runtimeclass", "sized", "-o", "json"], "");
    let before: Value = serde_json::from_str(&applied()).unwrap();
    kubectl(&["delete", "runtimeclass", "sized"], "");
    kubectl(&STRICTLY, class);
    let after: Value = serde_json::from_str(&applied()).unwrap();
    assert_eq!(
        [&after["handler"], &after["scheduling"]],
        [&before["handler"], &before["scheduling"]]
    );
    assert!(after["overhead"]["podFixed"]["memory"].is_string());
    for spec in [plain_pod, pod] {
        let spec = spec.replace("name: agent", "name: agent\n    image: bench.test/busybox:1");
        let head =
            "apiVersion: v1\nkind: Pod\nmetadata: {name: agent, namespace: capacity}\nspec:\n";
        let whole = format!("{head}  {}", spec.replace('\n', "\n  "));
        kubectl(&[&STRICTLY[..], &["--dry-run=server"]].concat(), &whole);
    }

    // As for a user who may not read RuntimeClasses.
    let manifest = fs::read_to_string(own.path("out/manifest.json")).unwrap();
    own.write(
        "out/manifest.json",
        &manifest.replace(r#""handler": "runsc""#, r#""handler": null"#),
    );
    let patch = &capacity(&own).0[1];
    assert!(patch.starts_with("# kubectl patch runtimeclass \"sized\" --type merge"), "{patch}");
    kubectl(&["patch", "runtimeclass", "sized", "--type=merge", "--patch-file=/dev/stdin"], patch);
}

/// What a made-up run of `bench tune` prints for a winner with these flags.
fn tuned_lines(args: &[&str]) -> Vec<Value> {
    let mut run = synthetic::run(&["runc", "runsc", "winner"]);
    let start = run.manifest.protocol.arm("runsc").unwrap().clone();
    let args = args.iter().map(|&arg| arg.to_owned()).collect();
    run.manifest.protocol.arms.push(Arm { name: "winner".into(), args, ..start });
    run.manifest.protocol.workloads.retain(|workload| workload.name == "startup");
    for (arm, seconds, seed) in [("runc", 1.0, 1), ("runsc", 4.0, 2), ("winner", 2.0, 3)] {
        let times = synthetic::noisy(seconds, 0.02, 8, seed);
        synthetic::add(&mut run, "startup", arm, HOST_TIME, &times);
    }
    run.manifest.plan = run.manifest.new_plan();
    run.manifest.arms[2].path = Some(which::which("runsc").unwrap().display().to_string());
    let winner = json!({"name": "winner", "settings": [], "status": "chosen", "rounds": 2});
    let tuning =
        json!({"start": "runsc", "budget": 1, "screening_seconds": 1, "candidates": [winner]});
    run.manifest.tuning = serde_json::from_value(tuning).unwrap();
    let report = render_analysis(Format::Json, &run, &analyse(&run)).unwrap();
    let report: Value = serde_json::from_str(&report).unwrap();
    report["tuning"]["configuration"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs the cluster: scripts/test --kubernetes"]
fn the_lines_that_tune_prints_give_a_node_the_tuned_runtime() {
    let protocol = [&ARMS.replace("runsc", "runsc-tuned"), &*steps("work", 1, "true")].concat();
    let own = Namespace::new("tuned", &protocol);
    let lines = tuned_lines(&["--network=host", "--platform=ptrace"]);
    let [_, containerd, shim, _, class] = &lines[..] else { panic!("{lines:?}") };
    // The node shares this machine's /etc.
    let shim_file = own.path("shim.toml").display().to_string();
    let content = |lines: &Value| {
        lines["content"].as_str().unwrap().replace(shim["file"].as_str().unwrap(), &shim_file)
    };
    own.write("shim.toml", &content(shim));
    let path = cluster_file("node-1/containerd.toml");
    let before = fs::read_to_string(&path).unwrap();
    fs::write(&path, before.clone() + &content(containerd)).unwrap();
    let _undo = Undo(|| fs::write(&path, &before).unwrap());
    cluster(&["restart", "node-1"]);
    kubectl(&STRICTLY, &content(class));

    own.finish(own.spawn_run(&format!("{ONE_NODE} {AGENT}")), 0);
    let tuned = &own.whole_run().manifest.arms[1].identity;
    assert_eq!(
        (tuned.isolation, tuned.variant.as_deref()),
        (Some(Isolation::Gvisor), Some("ptrace"))
    );
}
