//! The HTML report in headless Chromium, the plots beside Markdown, and users' text in every format.

use std::path::Path;
use std::process::Command;

use crate::synthetic::{self, HOST_TIME, add, labels, noisy};
use maud::{PreEscaped, html};
use sandbox_bench::base::units::{Quantity, Unit};
use sandbox_bench::model::{Attribution, Failure, FailureKind, Outcome, Part, Process, Role};
use sandbox_bench::store::Run;
use serde_json::Value;

use crate::support::{assert_has, bench, exits, fixture};

mod brief;

const HOSTILE: &str = "=1|<script>x</script>\x1b[2J";

/// A whole made-up run that has every kind of plot. Each arm is its factor times as costly as runc.
pub fn study(arms: &[(&str, f64)], seed: u64) -> Run {
    let mut run = synthetic::run(&arms.iter().map(|(arm, _)| *arm).collect::<Vec<_>>());
    for (&(arm, factor), seed) in arms.iter().zip(seed * 100..) {
        let values = |centre: f64, rounds| noisy(centre * factor, 0.02, rounds, seed);
        for sample in add(&mut run, "startup", arm, HOST_TIME, &values(0.33, 30)) {
            let whole = sample.reading.value("host_time").unwrap();
            for (phase, share) in
                [("create", 0.1), ("start", 0.6), ("wait", 0.25), ("remove", 0.05)]
            {
                sample.reading.set(format!("{phase}_time"), Unit::Seconds.of(whole * share));
            }
        }
        for sample in add(&mut run, "idle-memory", arm, ("pss", Unit::Bytes), &values(6e6, 10)) {
            let memory =
                memory(format!("{:.0}", sample.reading.value("pss").unwrap()).parse().unwrap());
            sample.reading.set("footprint", Quantity::bytes(memory.footprint.unwrap()));
            sample.reading.memory = Some(memory);
        }
        for (workload, storage) in
            [("agent-replay", "rootfs"), ("small-files", "rootfs"), ("small-files", "volume")]
        {
            for sample in add(&mut run, workload, arm, HOST_TIME, &values(8.0, 10)) {
                sample.reading.labels = labels(&[("storage", storage)]);
            }
        }
    }
    for sample in run.samples.iter_mut().filter(|sample| sample.workload == "agent-replay") {
        sample.reading.labels.insert("way".into(), "one-container".into());
    }
    run
}

fn memory(pss: u64) -> Attribution {
    let process = |role, pss| Process {
        pid: 2,
        parent: 1,
        role,
        cmdline: vec!["made-up".into()],
        pss: Some(pss),
        counted: true,
        reasons: vec!["made up".into()],
    };
    let part = |name: &str, bytes| Part { name: name.into(), bytes, reason: "made up".into() };
    Attribution {
        pss: Some(pss),
        footprint: Some(pss + pss / 4),
        parts: vec![part("shim memory", pss), part("kernel", pss / 4)],
        processes: vec![process(Role::Workload, pss / 5), process(Role::Shim, pss - pss / 5)],
        ..Attribution::default()
    }
}

/// A run in which an arm, the question and a failure's output are all markup.
fn hostile(folder: &Path) {
    let mut run = study(&[("runc", 1.0), ("runsc", 1.6), (HOSTILE, 30.0), ("control", 1.0)], 1);
    let protocol = &mut run.manifest.protocol;
    protocol.arms[2].name = HOSTILE.into();
    protocol.question = HOSTILE.into();
    let failure = Failure::new(FailureKind::Exit, HOSTILE).with_output(HOSTILE);
    run.samples[0].reading.outcome = Outcome::Failed(failure);
    run.save(&folder.join("run")).unwrap();
}

/// The page that Chromium builds from `file`. It can look up no host.
fn chromium(file: &Path, flags: &[&str]) -> String {
    let program = ["chromium", "chromium-browser", "google-chrome"]
        .iter()
        .find_map(|name| which::which(name).ok());
    let mut command = Command::new(program.expect("these tests need Chromium; install it"));
    // Its own sandbox does not start as root or in most containers, and the page is ours.
    command.args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"]);
    command.args(["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]);
    command.arg(format!("--user-data-dir={}", file.with_extension("profile").display()));
    exits(0, command.args(flags).arg("--dump-dom").arg(file)).stdout
}

/// What `probe.js` finds in the page, on a desk and on a phone.
fn views(page: &str, dark: bool) -> [Value; 2] {
    let probe = html! {
        meta charset="utf-8";
        script { (PreEscaped(std::fs::read_to_string(fixture("html/probe.js")).unwrap())) }
        @for width in [1280, 375] { iframe width=(width) srcdoc=(page) {} }
    };
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("probe.html");
    std::fs::write(&file, probe.0).unwrap();
    let dom =
        chromium(&file, &[&format!("--blink-settings=preferredColorScheme={}", u8::from(!dark))]);
    let body = dom.rsplit_once("<body>").unwrap().1.split_once("</body>").unwrap().0;
    serde_json::from_str(body).unwrap()
}

#[test]
fn on_a_desk_no_table_of_the_reference_run_hides_a_column() {
    let reference = concat!(env!("CARGO_MANIFEST_DIR"), "/results/reference");
    let folder = tempfile::tempdir().unwrap();
    let page = exits(0, &mut bench(folder.path(), &["report", "html", reference])).stdout;
    let [desk, _] = views(&page, false);
    assert_eq!(desk["cut_tables"], serde_json::json!([]));
}

#[test]
fn the_page_can_be_read_on_a_desk_and_on_a_phone_in_light_and_in_dark() {
    let folder = tempfile::tempdir().unwrap();
    hostile(folder.path());
    let page = exits(0, &mut bench(folder.path(), &["report", "html", "run"])).stdout;
    for dark in [true, false] {
        for mut view in views(&page, dark) {
            let text = view["text"].take();
            assert_has(text.as_str().unwrap(), r"=1|<script>x</script>\u{1b}[2J");
            assert_eq!(view["dark"], dark, "{view}");
            // The answer's, the forest, two for each of five variants, the phases and the memory.
            assert_eq!(view["plots"], 14, "{view}");
            assert!(
                view["contents"].as_u64() > Some(8) && view["folded"].as_u64() > Some(4),
                "{view}"
            );
            assert_eq!(view["dead_links"], 0, "{view}");
            assert_eq!(view["fetches_or_runs"], 0, "{view}");
            assert_eq!(view["scrolls_sideways"], false, "{view}");
            assert_eq!(view["unreadable"], serde_json::json!([]), "{view}");
            assert!(view["least_text"].as_f64().unwrap() >= 11.0, "{view}");
            assert!(view["least_contrast"].as_f64().unwrap() >= 4.5, "{view}");
        }
    }
}

#[test]
fn the_plots_beside_markdown_are_files_that_stand_alone() {
    let folder = tempfile::tempdir().unwrap();
    hostile(folder.path());
    exits(0, &mut bench(folder.path(), &["report", "markdown", "run", "-o", "report.md"]));
    let markdown = std::fs::read_to_string(folder.path().join("report.md")).unwrap();
    let links = regex::Regex::new(r"\]\((report-plots/[^)]+)\)").unwrap();
    let files: Vec<_> = links.captures_iter(&markdown).map(|c| folder.path().join(&c[1])).collect();
    assert_eq!(files.iter().filter(|file| file.is_file()).count(), 14);

    // As a file it is parsed as XML, which forgives nothing.
    let dom = chromium(&folder.path().join("report-plots/ratios.svg"), &[]);
    assert!(dom.starts_with("<svg") && !dom.contains("parsererror"), "{dom}");
    assert_has(&dom, "prefers-color-scheme: dark");
    assert_has(&dom, ">1.60x [");
}

#[test]
fn markup_formulas_and_escapes_stay_text_in_every_format_of_every_command() {
    let folder = tempfile::tempdir().unwrap();
    hostile(folder.path());
    let table = format!("runtime,value,workload,metric\na,1,{0},{0}\n{0},2,{0},{0}\n", HOSTILE);
    std::fs::write(folder.path().join("table.csv"), table).unwrap();
    for format in ["table", "markdown", "html", "json", "csv"] {
        let report = ["report", format, "run"];
        let analyze = ["analyze", "table.csv", "--baseline", "a", "--format", format];
        let compare = ["compare", "run", "run", "--format", format];
        let commands = [&report[..], &analyze, &compare];
        for args in &commands[..if matches!(format, "html" | "csv") { 2 } else { 3 }] {
            let text = exits(0, &mut bench(folder.path(), args)).stdout;
            let (shown, live): (_, &[_]) = match format {
                "table" => (r"\u{1b}[2J", &[]),
                "markdown" => (r"=1\|&lt;script&gt;", &["<script", "=1|"]),
                "html" => ("=1|&lt;script&gt;", &["<script"]),
                "json" => (r"\u001b[2J", &[]),
                _ => ("'=1|<script>", &[",=", "\n=", ",\"=", "\n\"="]),
            };
            assert_has(&text, shown);
            assert!(!text.contains('\x1b'), "{args:?}");
            // Between Markdown's fences all is text.
            let text: String = text.split("\n```").step_by(2).collect();
            for live in live {
                assert!(!text.contains(live), "{args:?} has {live:?}");
            }
        }
    }
}
