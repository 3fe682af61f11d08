//! `bench report`, on made-up runs. The golden files are in `snapshots/`.

use crate::synthetic::{self, HOST_TIME};
use sandbox_bench::base::units::{Quantity, Unit};
use sandbox_bench::model::{
    Attribution, Failure, FailureKind, NotMeasured, Outcome, Part, Process, Reading, Role, Sample,
    StepResult,
};
use sandbox_bench::plan;
use sandbox_bench::protocol::{Change, Entry};
use sandbox_bench::store::{Event, EventKind, Run};

use crate::support::{assert_has, bench, exits};

const MIB: f64 = 1024.0 * 1024.0;

fn report(run: &Run, format: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    run.save(&folder.path().join("run")).unwrap();
    exits(0, &mut bench(folder.path(), &["report", format, "run"])).stdout
}

/// Six start-ups in each of two arms, the last of which timed out.
fn small_run(arm: &str) -> Run {
    let mut run = synthetic::run(&["runc", arm]);
    run.manifest.protocol.workloads.truncate(1);
    run.manifest.protocol.workloads[0].rounds = 6;
    synthetic::add(&mut run, "startup", "runc", HOST_TIME, &[0.3, 0.32, 0.31, 0.35, 0.29, 0.3]);
    let samples =
        synthetic::add(&mut run, "startup", arm, HOST_TIME, &[0.5, 0.55, 0.52, 0.6, 0.49, 60.0]);
    samples[5].reading.outcome =
        Outcome::Failed(Failure::new(FailureKind::Timeout, "ran past 60s"));
    run
}

/// Four workloads with a control, a slow Kata, a missing arm, failures, a break and an amendment.
fn study() -> Run {
    let mut run = synthetic::run(&["runc", "runsc", "kata-qemu", "control"]);
    let manifest = &mut run.manifest;
    let time = manifest.started;
    for claim in [
        "name = 'H1'\nstatement = 'Kata starts at least 3 times slower.'\n\
         arms = ['kata-qemu']\nworkload = 'startup'\nat_least = 3.0",
        "name = 'H2'\nstatement = 'Replay takes under 1.5 times as long.'\n\
         arms = ['runsc', 'kata-clh']\nworkload = 'agent-replay'\nbelow = 1.5",
        "name = 'H3'\nstatement = 'gVisor loses most on small files.'\n\
         arms = ['runsc']\nlargest_in = 'small-files'",
    ] {
        let claim = format!("metric = 'host_time'\n{claim}");
        manifest.protocol.hypotheses.push(toml::from_str(&claim).unwrap());
    }
    let entry = |hash: &str| Entry {
        time,
        hash: hash.repeat(64),
        reason: None,
        changes: Vec::new(),
        outdates: Vec::new(),
    };
    let field = "limits.cpus".to_owned();
    let amendment = Entry {
        reason: Some("One CPU starved the build".into()),
        changes: vec![Change { field, old: Some("1".into()), new: Some("2".into()) }],
        outdates: vec!["small-files".into()],
        ..entry("b")
    };
    manifest.registration.entries = vec![entry("a"), amendment];
    manifest.deviations.push("--rounds 10".into());
    manifest.not_measured.push(NotMeasured {
        runtime: Some("kata-clh".into()),
        workload: None,
        reason: "cloud-hypervisor is not installed".into(),
        fix: Some("install Kata's whole release".into()),
    });
    (manifest.host.cpus, manifest.host.swap_bytes) = (Some(8), Some(1 << 30));
    manifest.arms[1].version = Some("20240729".into());
    manifest.arms[1].released = Some("2024-07-29".parse().unwrap());
    manifest.arms[2].start_delay = Some("with no network it waits 5 s before each start.".into());

    let sample = |block: plan::Block| Sample {
        workload: block.workload.name.clone(),
        arm: block.arm.to_owned(),
        round: block.round,
        warmup: block.warmup,
        attempt: 1,
        block: block.index,
        block_size: 1,
        started: time,
        reading: reading(&block),
        ..Sample::default()
    };
    run.manifest.plan = run.manifest.new_plan();
    run.samples = run.manifest.blocks().into_iter().map(sample).collect();
    run.events.insert(0, Event { time, kind: EventKind::Resumed { attempt: 2, done: 130 } });
    run
}

fn reading(block: &plan::Block) -> Reading {
    let of_arm = |[runc, runsc, kata]: [f64; 3]| match block.arm {
        "runsc" => runsc,
        "kata-qemu" => kata,
        _ => runc,
    };
    let noise = synthetic::noisy(1.0, 0.04, 1, block.index as u64)[0];
    let start = of_arm([0.3, 0.5, 6.0]) * noise;
    let mut reading = Reading { labels: block.labels.clone(), ..Reading::default() };
    let on_volume = block.labels.values().any(|value| value == "volume");
    let inside = match block.workload.name.as_str() {
        "startup" => {
            reading.set("host_time", Unit::Seconds.of(start));
            reading.set("start_time", Unit::Seconds.of(start - 0.1));
            return reading;
        }
        "idle-memory" => {
            hold(&mut reading, of_arm([6.0, 27.0, 300.0]) * MIB * noise, of_arm([1.0, 0.6, 1.0]));
            reading.set("idle_cpu", Unit::Cores.of(of_arm([0.0, 0.039, 0.0004]) * noise));
            return reading;
        }
        "agent-replay" => of_arm([2.0, 4.0, 2.5]),
        _ if on_volume => of_arm([12.0, 40.0, 19.0]),
        _ => of_arm([12.0, 12.7, 19.0]),
    } * noise;
    reading.set("host_time", Unit::Seconds.of(start + inside));
    reading.set("guest_time", Unit::Seconds.of(inside));
    if block.workload.name == "agent-replay" {
        let odd = block.arm == "runsc" && block.round == 4;
        let output = if odd { "ptrace: Operation not permitted\n" } else { "" }.to_owned();
        let (name, exit_code) = ("log#7".to_owned(), Some(odd.into()));
        reading.steps.push(StepResult { name, exit_code, output, ..StepResult::default() });
        reading.record("cpu_time", Err::<Quantity, _>("it takes root".into()));
    } else if on_volume && block.arm == "kata-qemu" && block.round > 3 {
        let failure = Failure::new(FailureKind::Timeout, "step unpack ran past 120s");
        reading.outcome = Outcome::Failed(failure.with_output("tree/0411\ntree/0412\n"));
    }
    reading
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "made-up sizes")]
fn hold(reading: &mut Reading, pss: f64, real_share: f64) {
    let (pss, footprint) = (pss as u64 / 4 * 4, (pss * real_share) as u64);
    let process = |role, program: &str, pss, reason: &str| Process {
        pid: 2,
        parent: 1,
        role,
        cmdline: vec![program.to_owned()],
        pss,
        counted: role != Role::Bystander,
        reasons: vec![reason.to_owned()],
    };
    let worker = process(Role::Workload, "sleep", Some(pss / 4), "in the cgroup");
    let processes = vec![
        process(Role::Bystander, "/usr/bin/docker", None, "only mentions the id"),
        process(Role::Shim, "/usr/bin/shim", Some(pss / 2), "names the container"),
        worker.clone(),
        worker,
    ];
    let parts = vec![Part { name: "private".into(), bytes: footprint, reason: "mapped".into() }];
    reading.set("pss", Quantity::bytes(pss));
    reading.set("footprint", Quantity::bytes(footprint));
    let (pss, footprint) = (Some(pss), Some(footprint));
    reading.memory = Some(Attribution { pss, footprint, processes, parts, ..Default::default() });
}

#[test]
fn the_markdown_report_matches_its_golden_file() {
    insta::assert_snapshot!("markdown", report(&study(), "markdown"));
}

#[test]
fn the_table_matches_its_golden_file_and_fits_100_columns() {
    let table = report(&study(), "table");
    assert_eq!(table.lines().find(|line| line.chars().count() > 100), None);
    insta::assert_snapshot!("table", table);
}

#[test]
fn json_matches_its_golden_file() {
    insta::assert_snapshot!("json", report(&small_run("runsc"), "json"));
}

#[test]
fn csv_matches_its_golden_file() {
    insta::assert_snapshot!("csv", report(&small_run("runsc"), "csv"));
}

#[test]
fn an_unfinished_run_is_reported_and_says_so_even_with_no_samples() {
    let mut run = small_run("runsc");
    run.events[0].kind = EventKind::Stopped { reason: "interrupted".into() };
    for taken in [8, 0] {
        run.samples.truncate(taken);
        for format in ["table", "markdown", "html"] {
            assert_has(&report(&run, format), &format!("unfinished: {taken} of 12"));
        }
        assert_has(&report(&run, "json"), "\"finished\": false");
    }
}

#[test]
fn an_arm_that_was_given_up_is_named_with_the_reason() {
    let mut run = small_run("runsc");
    run.samples.truncate(6);
    let (workload, arm, reason) = ("startup".into(), "runsc".into(), "it hangs".into());
    let kind = EventKind::GaveUp { workload, arm, labels: Default::default(), reason };
    run.events.insert(0, Event { time: run.manifest.started, kind });
    assert_has(&report(&run, "table"), "runsc was given up in startup: it hangs.");
    assert_has(&report(&run, "markdown"), "| no valid sample |");
}

#[test]
fn a_users_text_stays_text_in_every_format() {
    const HOSTILE: &str = "=1|<script>[a](b)*\u{1b}[2J";
    let mut run = small_run(HOSTILE);
    run.manifest.protocol.question = format!("{HOSTILE}\n# heading");
    let failure = Failure::new(FailureKind::Exit, HOSTILE).with_output("```\n\u{1b}]0;x\u{7}");
    run.samples[11].reading.outcome = Outcome::Failed(failure);
    for format in ["table", "markdown", "html", "json", "csv"] {
        assert!(!report(&run, format).contains(['\u{1b}', '\u{7}']), "{format}");
    }
    let markdown = report(&run, "markdown");
    assert_has(&markdown, r"| =1\|&lt;script&gt;[a]\(b)\*\\u{1b}[2J |");
    assert_has(&markdown, "````text\n```\n");
    assert!(!markdown.contains("<script>") && !markdown.contains("\n# heading"));
    let csv = report(&run, "csv");
    assert!(csv.contains(",'=1|") && !csv.contains(",=1"));
}

#[test]
fn markdown_in_a_file_links_the_plots_that_it_writes_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    small_run("runsc").save(&folder.path().join("results/one")).unwrap();
    // The second time replaces the first.
    for _ in 0..2 {
        exits(0, &mut bench(folder.path(), &["report", "markdown", "-o", "my study.md"]));
    }
    let markdown = std::fs::read_to_string(folder.path().join("my study.md")).unwrap();
    let links: Vec<_> = markdown.lines().filter_map(|line| line.split_once("](")).collect();
    assert!(!links.is_empty());
    for (_, link) in links {
        let file = folder.path().join(link.trim_end_matches(')').replace("%20", " "));
        assert_has(&std::fs::read_to_string(file).unwrap(), "<svg");
    }
    assert!(!report(&small_run("runsc"), "markdown").contains("!["));
}

#[test]
fn a_folder_that_holds_no_run_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_has(&exits(1, &mut bench(folder.path(), &["report", "json", "nope"])).stderr, "nope");
    assert_has(&exits(1, &mut bench(folder.path(), &["report", "json"])).stderr, "results");
}

#[test]
fn no_command_writes_its_output_over_its_own_input() {
    let folder = tempfile::tempdir().unwrap();
    small_run("runsc").save(&folder.path().join("run")).unwrap();
    let bench = |line: &str| bench(folder.path(), &line.split(' ').collect::<Vec<_>>());
    // A report that stands in the run's folder may be written again.
    for _ in 0..2 {
        exits(0, &mut bench("report csv run -o run/all.csv"));
    }
    std::os::unix::fs::symlink("run/samples.jsonl", folder.path().join("link")).unwrap();
    for (line, input) in [
        ("report json run -o run/manifest.json", "run/manifest.json"),
        ("report markdown run -o link", "run/samples.jsonl"),
        ("compare run run -o ./run/events.jsonl", "run/events.jsonl"),
        ("analyze run/all.csv --baseline runc --format csv -o run/all.csv", "run/all.csv"),
    ] {
        let before = std::fs::read(folder.path().join(input)).unwrap();
        assert_has(&exits(2, &mut bench(line)).stderr, &format!("-o would overwrite {input}"));
        assert_eq!(std::fs::read(folder.path().join(input)).unwrap(), before);
    }
}

fn study_of_0_2() -> serde_json::Value {
    let folder = tempfile::tempdir().unwrap();
    let study = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run/study-0.2");
    exits(0, &mut bench(folder.path(), &["report", "json", study])).json()
}

#[test]
fn a_study_of_0_2_keeps_its_ratios_and_intervals_and_refutes_h2() {
    let report = study_of_0_2();
    let keys = "workload labels metric runtime ratio difference ci_low ci_high";
    let figures = report["comparisons"].as_array().unwrap().iter().map(|comparison| {
        keys.split(' ').map(|key| comparison[key].clone()).collect::<serde_json::Value>()
    });
    let figures: Vec<_> = figures.collect();
    let released = include_str!("../fixtures/run/reference-intervals.jsonl");
    for line in released.lines() {
        assert!(figures.contains(&serde_json::from_str(line).unwrap()), "{line}");
    }
    let h2 = &report["hypotheses"][1];
    assert_eq!((&h2["name"], &h2["outcome"]), (&"H2".into(), &"failed".into()));
}

#[test]
fn a_study_of_0_3_keeps_the_figures_that_its_release_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let study = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/run/study-0.3");
    let report = exits(0, &mut bench(folder.path(), &["report", "json", study])).json();
    let comparisons = report["comparisons"].as_array().unwrap();
    for (workload, metric, quoted) in [
        ("startup", "host_time", "1.93 1.86 2.00"),
        ("idle-memory", "footprint", "5.26 5.12 5.37"),
        ("agent-replay", "host_time", "2.58 2.56 2.64"),
        ("agent-replay", "peak_footprint", "1.89 1.85 2.00"),
        ("lua-build", "host_time", "1.60 1.53 1.63"),
    ] {
        let found = comparisons.iter().find(|it| {
            it["runtime"] == "runsc" && it["workload"] == workload && it["metric"] == metric
        });
        let figure = |key: &str| format!("{:.2}", found.unwrap()[key].as_f64().unwrap());
        assert_eq!(["ratio", "ci_low", "ci_high"].map(figure).join(" "), quoted, "{workload}");
    }
}

#[test]
fn a_run_without_valid_samples_exits_1_also_when_it_is_resumed() {
    let resume = |status, arms: &[&str], options: &[&str]| {
        let mut run = small_run("runsc");
        run.manifest.protocol.workloads.truncate(1);
        for sample in run.samples.iter_mut().filter(|sample| arms.contains(&&*sample.arm)) {
            let said = format!("{}no such file", "a long preamble: ".repeat(20));
            let failure = Failure::new(FailureKind::Runtime, "no start").with_output(said);
            sample.reading.outcome = Outcome::Failed(failure);
        }
        let folder = tempfile::tempdir().unwrap();
        run.save(&folder.path().join("run")).unwrap();
        exits(status, bench(folder.path(), &["run", "--resume", "run"]).args(options))
    };
    resume(0, &[], &["--strict"]);
    resume(0, &["runsc"], &[]);
    assert_has(&resume(1, &["runsc"], &["--strict"]).stderr, "no valid sample of runsc in startup");
    let ran = resume(1, &["runc", "runsc"], &[]);
    assert_has(&ran.stderr, "the run has no valid sample");
    assert_has(
        &sandbox_bench::base::text::shorten(&ran.stdout, usize::MAX),
        "preamble: no such file",
    );
}

#[test]
fn much_more_cpu_in_the_same_time_is_a_finding_in_the_terminal_too() {
    let spinning = |cpu: f64| {
        let mut run = synthetic::run(&["runc", "runsc"]);
        for (arm, cpu) in [("runc", 0.3), ("runsc", cpu)] {
            for sample in synthetic::add(&mut run, "startup", arm, HOST_TIME, &[4.5; 5]) {
                sample.reading.set("cpu_time", Unit::Seconds.of(cpu));
            }
        }
        run
    };
    assert_has(&report(&spinning(3.84), "markdown"), "It uses more CPU in startup");
    assert_has(&report(&spinning(3.84), "table"), "12.8x");
    assert!(!report(&spinning(0.4), "table").contains("CPU time"));
}
