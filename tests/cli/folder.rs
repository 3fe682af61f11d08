//! Opening a run folder: its checks, its plan, and how large a new one may be.

use std::path::Path;

use sandbox_bench::store::{FORMAT, Order, Run};
use serde_json::{Value, json};

use crate::run::{edit, frozen_copy};
use crate::support::{assert_has, bench, exits, fixture};

fn edit_manifest(run: &Path, pointer: &str, value: Value) {
    edit(&run.join("manifest.json"), |text| {
        let mut manifest: Value = serde_json::from_str(text).unwrap();
        *manifest.pointer_mut(pointer).unwrap() = value.clone();
        manifest.to_string()
    });
}

fn edit_samples(run: &Path, change: impl Fn(&mut Vec<Value>)) {
    edit(&run.join("samples.jsonl"), |text| {
        let mut samples = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        change(&mut samples);
        samples.iter().map(|sample| format!("{sample}\n")).collect()
    });
}

#[track_caller]
fn assert_refused(run: &Path, complaint: &str) {
    assert_has(&format!("{:#}", Run::open(run).unwrap_err()), complaint);
}

#[test]
fn a_sample_that_was_never_planned_or_cannot_be_is_refused_with_its_line() {
    for (line, pointer, value, complaint) in [
        (3, "/round", json!(3), "round 3 was never planned"),
        (3, "/round", json!(0), "round 0 was never planned"),
        (1, "/round", json!(2), "warm-up round 2 was never planned"),
        (3, "/arm", json!("kata-qemu"), "the plan has no arm `kata-qemu`"),
        (3, "/workload", json!("other"), "the plan has no workload `other`"),
        (3, "/labels", json!({"a": "b"}), "the plan of `startup` has no variant"),
        (9, "/labels/fill", json!("constant"), "the plan of `loaded-memory` has no variant"),
        (3, "/metrics/host_time/value", json!(-0.5), "`host_time` is -0.5, which is negative"),
        (3, "/metrics/host_time/value", json!(1e300), "`host_time` is 1e300, which is more"),
        (7, "/metrics/pss/value", json!(-1), "`pss` is -1.0, which is negative"),
        (14, "/steps/0/guest_seconds", json!(-1), "step `look` took -1.0 s"),
        (4, "/metrics/host_time/unit", json!("bytes"), "`host_time` has the unit \"bytes\""),
        (5, "/round", json!(1), "this round of `startup` in `runc` is on line 4 too"),
    ] {
        let folder = frozen_copy();
        let run = folder.path().join("run");
        edit_samples(&run, |all| *all[line - 1].pointer_mut(pointer).unwrap() = value.clone());
        assert_refused(&run, &format!("samples.jsonl, line {line}: {complaint}"));
    }
}

#[test]
fn a_doubled_block_is_refused_under_any_number_and_attempt() {
    // A warm-up, a plain sample, and the five of a ramp.
    for lines in [0..1, 2..3, 19..24] {
        for (key, value) in [("block", 900), ("block_size", 0), ("attempt", 7)] {
            let folder = frozen_copy();
            let run = folder.path().join("run");
            edit_samples(&run, |all| {
                let copies = all.len();
                all.extend_from_within(lines.clone());
                all[copies..].iter_mut().for_each(|copy| copy[key] = value.into());
            });
            if lines.start == 0 && key == "attempt" {
                assert!(Run::open(&run).unwrap().is_finished(), "each attempt warms up anew");
            } else {
                assert_refused(&run, "would count twice");
            }
        }
    }
}

#[test]
fn a_manifest_is_checked_as_a_protocol_and_against_its_own() {
    for (pointer, value, complaint) in [
        ("/protocol/statistics/resamples", json!(0), "statistics.resamples: is 0"),
        ("/protocol/statistics/confidence", json!(7), "statistics.confidence: is 7"),
        ("/protocol/baseline", json!("other"), "baseline: unknown arm"),
        ("/protocol/workloads/0/rounds", json!(4_000_000_000_u32), "workloads.startup.rounds"),
        ("/protocol/workloads/1/name", json!("startup"), "is there twice"),
        ("/arms/1/name", json!("runc"), "arms: `runc` is there twice"),
        ("/id", json!("../other"), "id: it has a `/`"),
        ("/protocol/statistics/slower_above", json!(2), "statistics.slower_above: 1.1 -> 2"),
        ("/protocol/statistics/margins/time", json!("1s"), "statistics.margins.time"),
        ("/protocol/warnings/fidelity", json!(0.1), "warnings.fidelity"),
        ("/protocol/baseline", json!("runsc"), "~ baseline"),
        ("/protocol/hypotheses/0/below", json!(9), "hypotheses.H1.below: 2 -> 9"),
        ("/registration/entries/1/reason", json!("other"), "its registration is not the one"),
    ] {
        let folder = frozen_copy();
        let run = folder.path().join("run");
        edit_manifest(&run, pointer, value);
        assert_refused(&run, complaint);
        assert_refused(&run, "manifest.json");
    }
}

#[test]
fn a_threshold_is_held_to_the_ledger_and_else_to_the_default_of_its_time() {
    let folder = frozen_copy();
    let run = folder.path().join("run");
    let protocol = run.join("protocol/protocol.toml");
    edit_manifest(&run, "/protocol/statistics/slower_above", json!(2));
    edit(&protocol, |text| text.replace("slower_above = 1.10", "slower_above = 2"));
    assert_refused(&run, "protocol.ledger.jsonl");
    edit_manifest(&run, "/registration/entries", json!([]));
    assert!(Run::open(&run).is_ok());
    edit(&protocol, |text| text.replace("slower_above = 2", ""));
    assert_refused(&run, "statistics.slower_above: 1.1 -> 2");
}

#[test]
fn an_old_folders_prose_becomes_fields_that_outlast_redaction() {
    let folder = frozen_copy();
    let run = folder.path().join("run");
    assert!(!Run::open(&run).unwrap().manifest.leaves_out_workloads);
    edit_manifest(&run, "/deviations", json!(["--workloads left out other"]));
    exits(0, &mut bench(folder.path(), &["export", "run", "-o", "public", "--redact"]));
    for (name, format) in [("run", 1), ("public", FORMAT)] {
        let run = Run::open(&folder.path().join(name)).unwrap();
        assert_eq!(run.manifest.format, format);
        assert!(run.manifest.leaves_out_workloads && run.is_finished());
        assert_eq!(run.traces["log"].model_written, Some(true));
    }
}

#[test]
fn every_frozen_folder_is_finished_and_its_plan_is_the_order_in_which_it_was_taken() {
    let folders =
        ["run/format-1", "run/format-2", "run/format-3", "run/study-0.2", "run/study-0.3"]
            .map(fixture)
            .into_iter();
    for folder in folders.chain([Path::new(env!("CARGO_MANIFEST_DIR")).join("results/reference")]) {
        let run = Run::open(&folder).unwrap();
        assert!(run.is_finished() && run.remaining_blocks().is_empty());
        assert_eq!(run.manifest.plan.blocks(), run.manifest.planned);
        let blocks = run.manifest.blocks();
        for sample in &run.samples {
            let block = &blocks[sample.block];
            assert_eq!(
                (&block.workload.name, block.arm, block.round, block.warmup),
                (&sample.workload, &*sample.arm, sample.round, sample.warmup)
            );
        }
    }
}

#[test]
fn a_resume_takes_the_recorded_order_and_a_damaged_plan_is_refused() {
    let mut run = Run::open(&fixture("run/format-1")).unwrap();
    run.manifest.format = FORMAT;
    run.manifest.plan.stages[0].order = Order::Listed(vec![1, 0, 1, 0, 1, 0]);
    run.samples.retain(|sample| sample.workload != "startup");
    let folder = tempfile::tempdir().unwrap();
    run.save(folder.path()).unwrap();
    let run = Run::open(folder.path()).unwrap();
    assert!(!run.is_finished());
    let arms: Vec<_> = run.remaining_blocks().iter().map(|block| block.arm).collect();
    assert_eq!(arms, ["runsc", "runc"].repeat(3));

    for order in ["1 0", "1 0 1 0 1 1", "1 0 1 0 1 7"] {
        edit_manifest(folder.path(), "/plan/stages/0/order/listed", json!(order));
        assert_refused(folder.path(), "plan: `startup` has an order that");
    }
    edit_manifest(folder.path(), "/plan/stages/0/rounds", json!(1));
    assert_refused(folder.path(), "plan: `startup` has a different number of rounds");
}

/// `bench` with 2 GB of address space.
fn capped(folder: &Path, line: &str) -> std::process::Command {
    let mut shell = std::process::Command::new("sh");
    let script = format!("ulimit -v 2000000; exec \"$0\" {line}");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_bench")]).current_dir(folder);
    shell
}

#[test]
fn a_run_that_is_too_large_is_refused_and_its_protocol_stays_valid() {
    let folder = tempfile::tempdir().unwrap();
    let steps = |count| (0..count).map(|n| format!("{{ name = 's{n}', run = 'true' }},"));
    let steps = |count| format!("kind = 'steps'\nsteps = [{}]", String::from_iter(steps(count)));
    for (workloads, rounds, kind, complaint) in [
        (100, 100_000, "kind = 'startup'".to_owned(), "blocks"),
        (1, 10_000, "kind = 'idle'".to_owned(), "memory readings"),
        (1, 5_000, steps(100), "timed steps"),
        (4, 1, steps(1000), "series"),
    ] {
        let mut text = "images.a.reference = 'a'\n".to_owned();
        for n in 0..workloads {
            text +=
                &format!("[[workloads]]\nname = 'w{n}'\nimage = 'a'\nrounds = {rounds}\n{kind}\n");
        }
        std::fs::write(folder.path().join("protocol.toml"), text).unwrap();
        assert_has(&exits(1, &mut capped(folder.path(), "run --dry-run")).stderr, complaint);
        assert_has(&exits(0, &mut capped(folder.path(), "protocol check")).stderr, "will refuse");
    }
}

#[test]
fn an_old_folder_with_a_plan_beyond_the_limits_still_opens() {
    let folder = frozen_copy();
    let run = folder.path().join("run");
    let mut workloads = Run::open(&run).unwrap().manifest.protocol.workloads;
    while workloads.len() < 100 {
        let mut workload = workloads[0].clone();
        (workload.name, workload.rounds) = (format!("w{}", workloads.len()), 100_000);
        workloads.push(workload);
    }
    edit_manifest(&run, "/protocol/workloads", json!(workloads));
    let report = exits(0, &mut capped(folder.path(), "report table run")).stdout;
    assert_has(&report.to_lowercase(), "unfinished");
    exits(0, &mut capped(folder.path(), "export run -o public --redact"));
}

#[test]
fn the_frozen_run_of_a_folder_of_sessions_gives_the_same_answer() {
    let folder = fixture("run/format-3-sessions");
    let report = exits(0, &mut bench(&folder, &["report", "json", "."])).json();
    let answer = &report["fleet"][0];
    assert_eq!([&answer["sessions"], &answer["replayed"]], [4, 3]);
    assert!((answer["ratio"].as_f64().unwrap() - 2.095_721_5).abs() < 1e-6, "{answer}");
    assert_eq!(answer["timed_out"], json!(["slow"]));
    assert_eq!(answer["timeout_needed"], 4.0);
    assert_eq!(report["not_replayed"][0]["trace"], "bad");
}
