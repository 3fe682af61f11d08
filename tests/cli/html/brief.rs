//! `bench report --brief`, and the size of a node, on a real run of a folder of sessions.

use std::path::Path;

use super::{chromium, study, views};
use crate::support::{Ran, assert_has, bench, exits, fixture};

const NODE: &str = "--node-cpus 16 --node-memory 60GiB --node-price 0.77";
const A4: &str = "595 x 842";

/// Runs `bench` on the real folder, whose path takes the place of `DIR`.
fn on_real_run(status: i32, line: &str) -> Ran {
    let scratch = tempfile::tempdir().unwrap();
    let run = fixture("run/real-folder");
    let args = line.split(' ').map(|word| if word == "DIR" { run.to_str().unwrap() } else { word });
    exits(status, &mut bench(scratch.path(), &args.collect::<Vec<_>>()))
}

/// The width and height of each sheet that Chromium prints the page on, in points.
fn sheets(page: &str, folder: &Path) -> Vec<String> {
    let file = folder.join("page.html");
    let pdf = folder.join("page.pdf");
    std::fs::write(&file, page).unwrap();
    chromium(&file, &[&format!("--print-to-pdf={}", pdf.display())]);
    let pdf = String::from_utf8_lossy(&std::fs::read(pdf).unwrap()).into_owned();
    let size = regex::Regex::new(r"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]").unwrap();
    let points = |number: &str| number.parse::<f64>().unwrap().round();
    size.captures_iter(&pdf).map(|it| format!("{} x {}", points(&it[1]), points(&it[2]))).collect()
}

#[test]
fn the_brief_page_of_a_real_folder_prints_on_one_a4_page_and_reads_on_a_phone() {
    let page = on_real_run(0, &format!("report html DIR --brief {NODE}")).stdout;
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(sheets(&page, folder.path()), [A4]);
    assert_eq!(page.matches("</table>").count(), 1);
    for view in views(&page, false) {
        assert_eq!(view["plots"], 1, "{view}");
        assert_eq!(view["scrolls_sideways"], false, "{view}");
        assert_eq!(view["cut_tables"], serde_json::json!([]), "{view}");
        assert_eq!(view["unreadable"], serde_json::json!([]), "{view}");
    }
}

#[test]
fn the_brief_page_of_a_study_with_many_arms_prints_on_one_page() {
    let names = ["runsc", "kata-qemu", "kata-clh", "bubblewrap", "landlock", "podman", "codex"];
    let mut arms = vec![("runc", 1.0)];
    arms.extend(names.into_iter().zip([1.6, 30.0, 12.0, 1.01, 1.0, 1.1, 1.3]));
    let mut run = study(&arms, 1);
    run.manifest.protocol.statistics.resamples = 200;
    let folder = tempfile::tempdir().unwrap();
    run.save(&folder.path().join("run")).unwrap();
    let page = exits(0, &mut bench(folder.path(), &["report", "html", "run", "--brief"])).stdout;
    assert_eq!(sheets(&page, folder.path()), [A4]);
}

#[test]
fn the_answer_has_the_count_and_the_cost_of_capacity_and_the_ratio_of_the_folder() {
    let report = on_real_run(0, &format!("report json DIR {NODE}")).json();
    let plan = on_real_run(0, &format!("capacity DIR {NODE} --format json")).json();
    let answer = &report["answer"];
    for key in ["runtime", "sessions_per_node", "cost_per_1000"] {
        assert!(!plan["runtimes"][0][key].is_null(), "{key}");
        for arm in 0..2 {
            assert_eq!(answer["node"]["arms"][arm][key], plan["runtimes"][arm][key]);
        }
    }
    for key in ["ratio", "ci_low", "ci_high", "verdict"] {
        assert_eq!(answer["sessions"]["arms"][0]["time"][key], report["fleet"][0][key]);
    }
    insta::assert_snapshot!(on_real_run(0, &format!("report table DIR --brief {NODE}")).stdout);
}

#[test]
fn half_a_node_and_a_brief_csv_are_wrong_usage() {
    for (options, message) in [
        ("table DIR --node-cpus 8", "--node-memory"),
        ("table DIR --node-memory 8GiB", "--node-cpus"),
        ("table DIR --node-price 1", "--node-cpus"),
        ("table DIR --node-cpus 0 --node-memory 8GiB", "write a number from"),
        ("csv DIR --brief", "another format"),
    ] {
        assert_has(&on_real_run(2, &format!("report {options}")).stderr, message);
    }
}

#[test]
fn a_comparison_with_an_interrupted_run_has_one_line_for_the_checks_that_it_did_not_reach() {
    let mut run = sandbox_bench::store::Run::open(&fixture("run/real-folder")).unwrap();
    run.samples.retain(|sample| sample.workload != "compat");
    run.events.clear();
    let folder = tempfile::tempdir().unwrap();
    run.save(&folder.path().join("cut")).unwrap();
    let line = format!("compare DIR {} --fail-on slower", folder.path().join("cut").display());
    let text = on_real_run(3, &line).stdout;
    assert_has(&text, "The gate failed.\n\n- The new run has no checks of runsc in compat\n");
    assert!(!text.contains("ptrace"), "{text}");
}
