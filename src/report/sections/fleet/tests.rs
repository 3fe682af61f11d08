use crate::analysis::analyse;
use crate::analysis::fleet::tests::{Folder, mishaps, with_missing};
use crate::report::{Document, Format, render, terminal};
use crate::store::Run;

fn answer(run: &Run) -> String {
    let sections = super::sections(run, &analyse(run).fleet.unwrap());
    terminal::render(&Document::new("Made up", sections))
}

#[test]
fn all_works() {
    insta::assert_snapshot!("all_works", answer(&Folder::of(40, 24).run()));
}

#[test]
fn some_break() {
    insta::assert_snapshot!("some_break", answer(&mishaps()));
}

#[test]
fn many_are_missing() {
    insta::assert_snapshot!("many_missing", answer(&with_missing(Folder::of(24, 24).run(), 12)));
}

#[test]
fn nothing_is_decided() {
    insta::assert_snapshot!("nothing_decided", answer(&Folder::of(40, 3).run()));
    let none = answer(&with_missing(Folder::of(3, 3).run(), 3));
    assert!(none.contains("Sessions that were not replayed") && !none.contains("runsc"), "{none}");
}

#[test]
fn a_report_opens_with_the_answer_and_does_not_grow_with_the_sessions() {
    let few = Folder::of(200, 20).run();
    let many = Folder::of(200, 100).run();
    for format in [Format::Table, Format::Markdown] {
        let [few, many] = [&few, &many].map(|run| render(format, run).unwrap());
        assert!(many.find("The answer").unwrap() < many.find("Protocol").unwrap());
        assert_eq!(many.matches("task-").count(), few.matches("task-").count());
        assert!(!many.contains("too few samples") && !many.contains("session-"), "{many}");
    }
    assert!(render(Format::Html, &few).unwrap().contains("as a multiple of its time under runc"));
}

#[test]
fn json_and_csv_have_every_session_under_its_own_name() {
    let run = with_missing(Folder::of(40, 24).run(), 1);
    let json: serde_json::Value =
        serde_json::from_str(&render(Format::Json, &run).unwrap()).unwrap();
    let arm = &json["fleet"][0];
    assert_eq!((&arm["sessions"], &arm["replayed"]), (&40.into(), &23.into()));
    assert_eq!(arm["verdict"], "slower");
    assert_eq!(arm["by_session"][22]["trace"], "task-23");
    assert_eq!(json["replay"][22]["trace"], "task-23");
    assert_eq!(json["not_replayed"][0]["trace"], "task-0");

    let csv = render(Format::Csv, &run).unwrap();
    let times = csv.lines().filter(|row| row.starts_with("agent-replay,host_time,runsc"));
    assert_eq!(times.filter(|row| row.contains("trace=task-23;")).count(), 1);
}
