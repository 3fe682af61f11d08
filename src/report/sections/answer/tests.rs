//! How the answer reads, and that it says nothing which its JSON does not.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use crate::analysis::answer::tests::{
    all_works, disturbed, one_step_breaks, two_sessions, unfaithful,
};
use crate::analysis::capacity::tests::NODE;
use crate::analysis::fleet::tests::{Folder, mishaps, with_missing};
use crate::analysis::replay::tests::fail;
use crate::analysis::{analyse, density};
use crate::base::units::Unit;
use crate::model::CHECKS;
use crate::report::{Format, Options, Report, words};
use crate::store::Run;

/// The rows of a terminal that fills a laptop's screen.
const SCREEN: usize = 50;

fn brief(run: &Run, format: Format) -> String {
    let options = Options { brief: true, node: Some(NODE) };
    Report::new(run, &analyse(run), options).render(format).unwrap()
}

fn stored(name: &str) -> Run {
    Run::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/run").join(name)).unwrap()
}

/// Seven sandboxes, of which the first four each break a session.
fn many_arms() -> Run {
    let mut folder = Folder::of(30, 20);
    folder.arms =
        &["runc", "runsc", "kata-qemu", "kata-clh", "bubblewrap", "landlock", "podman", "codex"];
    folder.change = |arm, place, _, step, result| {
        let loser = ["runsc", "kata-qemu", "kata-clh", "bubblewrap"].get(place);
        if loser == Some(&arm) && step == 2 {
            fail(result, 1, "");
        }
    };
    folder.run()
}

/// The general checks of the real run, as if it had no other workload.
fn only_checks() -> Run {
    let mut run = stored("real-folder");
    run.manifest.fleet = None;
    run.sessions.clear();
    run.manifest.protocol.workloads.retain(|workload| workload.is_checks());
    run.samples.retain(|sample| sample.workload == "compat");
    run
}

fn scenes() -> Vec<(&'static str, Run)> {
    vec![
        ("all_works", Folder::of(40, 24).run()),
        ("something_breaks", mishaps()),
        ("nothing_is_decided", Folder::of(40, 3).run()),
        ("unfaithful", unfaithful()),
        ("disturbed", disturbed(1.3)),
        ("disturbed_and_decided", disturbed(4.0)),
        ("none_replayed", with_missing(Folder::of(3, 3).run(), 3)),
        ("one_session", all_works()),
        ("one_session_breaks", one_step_breaks()),
        ("two_sessions", two_sessions(all_works(), &one_step_breaks())),
        ("many_arms", many_arms()),
        ("density", density::tests::run()),
        ("only_checks", only_checks()),
    ]
}

#[test]
fn each_answer_reads_like_its_snapshot_and_fits_a_screen() {
    for (name, mut run) in scenes() {
        insta::assert_snapshot!(name, brief(&run, Format::Table));
        run.manifest.protocol.note = Some("A note of two lines. ".repeat(6));
        run.manifest.deviations.push("--rounds 1".into());
        let text = brief(&run, Format::Table);
        assert!(text.lines().count() <= SCREEN, "{text}");
    }
}

fn numbers_in(text: &str) -> impl Iterator<Item = &str> {
    regex::regex!(r"\d+(?:[.,]\d+)?").find_iter(text).map(|found| found.as_str())
}

/// Every way in which a page could print something of this JSON.
fn printable_numbers(json: &Value, found: &mut HashSet<String>) {
    let mut add = |text: &str| found.extend(numbers_in(text).map(str::to_owned));
    match json {
        Value::Number(number) => {
            let value = number.as_f64().unwrap();
            add(&value.to_string());
            for unit in [Unit::Seconds, Unit::Bytes, Unit::Cores, Unit::Fraction, Unit::Unknown] {
                (0..3).for_each(|extra| add(&unit.of(value).text(extra)));
            }
        }
        Value::String(text) => add(text),
        Value::Array(items) => {
            add(&items.len().to_string());
            items.iter().for_each(|item| printable_numbers(item, found));
        }
        Value::Object(fields) => fields.values().for_each(|field| printable_numbers(field, found)),
        Value::Null | Value::Bool(_) => {}
    }
}

#[test]
fn every_number_of_the_answer_is_in_its_json() {
    let old = ["format-1", "format-2", "format-3", "format-3-sessions", "explained", "real-folder"];
    for (name, run) in scenes().into_iter().chain(old.map(|name| (name, stored(name)))) {
        let json: Value = serde_json::from_str(&brief(&run, Format::Json)).unwrap();
        let mut allowed = HashSet::from(["1,000".to_owned()]);
        // The names of programs hold their versions.
        for program in
            CHECKS.iter().flat_map(|check| check.breaks).filter(|_| name == "only_checks")
        {
            printable_numbers(&(*program).into(), &mut allowed);
        }
        for key in ["answer", "hypotheses", "density"] {
            printable_numbers(&json[key], &mut allowed);
        }
        let page = brief(&run, Format::Markdown);
        // The answer lies between the lines on the run and the small print.
        let answer = page.split_once("## The answer").unwrap().1.trim_end();
        let answer = answer.rsplit_once('\n').unwrap().0;
        for number in numbers_in(answer) {
            assert!(allowed.contains(number), "{name}: {number} is not in the JSON of\n{answer}");
        }
    }
}

#[test]
fn no_format_has_a_figure_that_its_standing_withholds() {
    let mut lost_work = all_works();
    for sample in lost_work.samples.iter_mut().filter(|it| it.arm == "runsc") {
        sample.reading.steps.iter_mut().skip(2).for_each(|step| fail(step, 1, ""));
    }
    for run in [disturbed(1.3), unfaithful(), lost_work] {
        let analysis = analyse(&run);
        let of_folder = analysis.fleet.iter().flat_map(|fleet| &fleet.arms[0].comparisons);
        let mut all = analysis.comparisons.iter().chain(of_folder);
        let time = all.find(|it| it.metric == "host_time" && it.runtime == "runsc").unwrap();
        assert!(time.standing.withheld_by().is_some());
        let added = Unit::Seconds.of(time.difference.unwrap()).to_string();

        let json: Value = serde_json::from_str(&brief(&run, Format::Json)).unwrap();
        let own = &json["answer"]["sessions"]["arms"][0];
        for key in ["value", "difference", "ratio", "ci_low", "ci_high"] {
            assert_eq!(own["time"][key], Value::Null);
        }
        assert_eq!(own["added_share"], Value::Null);
        for format in [Format::Table, Format::Markdown, Format::Html] {
            let page = brief(&run, format);
            assert!(!page.contains(&added) && !page.contains(" longer than"), "{page}");
        }
        // Memory keeps its verdict on a busy host, and has nearly the same ratio.
        let row = brief(&run, Format::Markdown);
        let cell = row.lines().find(|line| line.starts_with("| runsc |"));
        let cell = cell.and_then(|row| row.split('|').nth(3)).unwrap_or_default();
        assert!(!cell.contains(&words::ratio(time.ratio.unwrap())), "{cell}");
    }
}

#[test]
fn every_format_opens_with_the_answer_and_ends_with_the_provenance() {
    for (name, run) in [("folder", mishaps()), ("study", stored("format-3"))] {
        for format in [Format::Table, Format::Markdown] {
            let analysis = analyse(&run);
            let render = |brief| {
                let options = Options { brief, node: None };
                Report::new(&run, &analysis, options).render(format).unwrap()
            };
            let whole = render(false);
            assert!(whole.starts_with(&render(true)), "{name}: {whole}");
            assert!(whole.rsplit_once("This run\n").unwrap().1.contains("Protocol \""), "{whole}");
        }
    }
}

#[test]
fn a_page_leads_from_a_session_to_its_steps_and_to_both_outputs() {
    let page = crate::report::render(Format::Html, &one_step_breaks()).unwrap();
    let fold = page.split_once("<details class=\"fold\">").unwrap().1;
    let fold = fold.split_once("</details>").unwrap().0;
    for part in ["runsc loses 1 step", "git status", "<pre>40 passed", "<pre>Operation not supp"] {
        assert!(fold.contains(part), "no {part} in {fold}");
    }
    assert!(!page.contains("abcd1234"));

    let page = crate::report::render(Format::Html, &mishaps()).unwrap();
    let link = regex::regex!(r##"<a href="#([\w-]+)">task-1</a>"##).captures(&page).unwrap();
    let (before, steps) = page.split_once(&format!("<div id=\"{}\">", &link[1])).unwrap();
    assert!(before.rsplit_once("<summary>").unwrap().1.starts_with("<b>task-1</b>"));
    assert!(steps.split_once("</details>").unwrap().0.contains("timed out"));
}

#[test]
fn an_interrupted_run_names_what_it_did_not_reach_once() {
    let mut folder = stored("real-folder");
    folder.samples.retain(|sample| sample.workload != "compat" || sample.arm == "runc");
    let mut study = stored("study-0.2");
    study.samples.retain(|sample| sample.workload == "startup" && sample.round < 3);
    for (mut run, unreached) in [(folder, "openat2"), (study, "lua-build")] {
        run.events.clear();
        for format in [Format::Table, Format::Markdown] {
            let text = crate::report::render(format, &run).unwrap();
            let text = text.split("## Method").next().unwrap();
            assert_eq!(text.matches("This run is unfinished").count(), 1, "{text}");
            assert!(!text.contains(unreached) && !text.contains("nothing to compare"), "{text}");
        }
    }
}
