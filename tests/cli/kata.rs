//! Reports of runs under real Kata. The host was emulated, so no test rests on how long anything took.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{assert_has, bench, exits, fixture};

fn report(format: &str, run: &str) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let folder = fixture("kata/runs").join(run);
    exits(0, bench(scratch.path(), &["report", format]).arg(folder)).stdout
}

/// As one line, so that a test does not depend on where lines break.
fn text(run: &str) -> String {
    report("table", run).split_whitespace().join(" ")
}

fn data(run: &str) -> Value {
    serde_json::from_str(&report("json", run)).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

#[test]
fn every_report_says_that_the_host_is_emulated_before_its_first_ratio() {
    let runs = std::fs::read_dir(fixture("kata/runs")).unwrap();
    let runs = runs.map(|run| run.unwrap().file_name().into_string().unwrap()).collect_vec();
    assert!(!runs.is_empty());
    for run in runs {
        for format in ["table", "markdown"] {
            let text = report(format, &run);
            let (before, _) = text.split_once("The host is emulated").expect(&run);
            assert!(!regex::regex!(r"\dx").is_match(before), "{run}: {before}");
        }
        assert_has(&report("html", &run), "The host is emulated");
    }
}

#[test]
fn of_a_faithful_session_only_the_step_that_needs_the_hosts_kernel_is_held_against_kata() {
    let data = data("clh-session");
    let replay = &data["replay"][0];
    assert_eq!(replay["fidelity"]["trusted"], true);
    assert_eq!(items(&replay["incompatible"]).map(|it| &it["step"]).collect_vec(), [5]);
    assert_eq!(data["answer"]["sessions"]["arms"][0]["peak_memory"]["value"], Value::Null);
}

#[test]
fn a_real_session_does_all_its_work_under_kata_and_has_a_plan_that_holds_the_vm() {
    let data = data("clh-real-session");
    assert_eq!(data["replay"][0]["fidelity"]["work_done"], 1.0);
    assert_eq!(data["answer"]["sessions"]["arms"][0]["working"], 1);

    let scratch = tempfile::tempdir().unwrap();
    let node = ["capacity", "--node-cpus", "16", "--node-memory", "60GiB", "--format", "json"];
    let plan = exits(0, bench(scratch.path(), &node).arg(fixture("kata/runs/clh-real-session")));
    let kata = &plan.json()["runtimes"][1];
    let mib = |bytes: &Value| bytes.as_f64().unwrap() / f64::from(1 << 20);
    // An idle VM took 107 MiB of the host's memory, and the session's peak was 197 MiB.
    assert!((106.0..108.0).contains(&mib(&kata["pod_overhead"]["memory"])), "{kata:#}");
    assert!((197.0..198.0).contains(&mib(&kata["session"]["peak_footprint"])), "{kata:#}");
}

#[test]
fn the_checks_that_only_kata_fails_are_its_gaps_and_nothing_is_said_of_gvisor() {
    let data = data("qemu-compat");
    let gaps = items(&data["compatibility"]).filter(|it| it["gap"] == true);
    assert_eq!(
        gaps.map(|it| it["check"].as_str().unwrap()).join(" "),
        "process_vm_readv xattr unnamed-file birth-time socket-list inotify-from-outside \
         lock-from-outside socket-from-outside"
    );
    let text = text("qemu-compat");
    assert_has(&text, "8 of 54 checks fail");
    assert!(!text.contains("gVisor"), "{text}");
}

#[test]
fn the_wait_for_a_network_is_held_against_starts_and_not_against_a_pause() {
    let data = data("clh-lifecycle");
    let is_marked = |it: &&Value| items(&it["warnings"]).any(|it| it["kind"] == "start-delay");
    let marked = items(&data["comparisons"]).filter(is_marked);
    let workloads = marked.map(|it| it["workload"].as_str().unwrap()).dedup().collect_vec();
    assert_eq!(workloads, ["first-command", "burst"]);
}

#[test]
fn every_test_of_the_network_has_a_figure() {
    let data = data("qemu-network");
    assert_eq!(items(&data["comparisons"]).count(), 16);
    for comparison in items(&data["comparisons"]) {
        assert!(comparison["median"].as_f64().unwrap() > 0.0, "{comparison}");
    }
}

#[test]
fn a_kill_for_memory_inside_the_vm_is_a_failure_and_gives_no_time() {
    let data = data("qemu-out-of-memory");
    let failure = items(&data["failures"]).find(|it| it["runtime"] == "kata-qemu").unwrap();
    assert_eq!(failure["kind"], "out-of-memory");
    assert_eq!(data["comparisons"][0]["median"], Value::Null);
}

#[test]
fn throttling_inside_the_vm_is_unknown_and_every_other_cause_has_a_price() {
    let found = &data("clh-explain")["explanations"][0];
    assert_eq!(found["throttled"], Value::Null);
    assert_eq!(found["unmeasured"], json!(["throttling"]));
    let unpriced = items(&found["causes"]).filter(|it| it["seconds"].is_null());
    assert_eq!(unpriced.map(|it| &it["cause"]).collect_vec(), ["throttling"]);
}

#[test]
fn a_tuned_cache_goes_into_a_drop_in_for_the_hypervisor_that_ran() {
    let text = text("clh-tune");
    assert_has(&text, "runtime-rs/configuration-clh-runtime-rs.toml to");
    assert_has(&text, r#"99-tuned.toml: [hypervisor.clh] virtio_fs_cache = "always""#);
}

#[test]
fn wraps_inside_kata_prove_themselves_and_share_its_notes() {
    let text = text("clh-wraps");
    assert_has(&text, "Beyond kata-clh, each command has 1 Landlock layer.");
    assert_has(&text, "Beyond kata-clh-floor, each command has new namespaces");

    let data = data("clh-wraps");
    let warnings = items(&data["comparisons"]).flat_map(|it| items(&it["warnings"]));
    let notes = warnings.map(|it| it["message"].as_str().unwrap()).unique().collect_vec();
    for start in ["The CPU counts differ", "Every start of"] {
        let note = notes.iter().filter(|note| note.starts_with(start)).exactly_one().unwrap();
        assert_has(
            note,
            "kata-clh, setpriv-in-kata-clh, bubblewrap-in-kata-clh and kata-clh-floor",
        );
    }
}
