//! `bench inspect --from`.

use serde_json::{Value, json};

use crate::support::{Ran, assert_has, bench, exits, fixture};

const KATA: &str = "model-written/kata-go-qemu-v1-daemonised";

fn snapshot(name: &str) -> String {
    std::fs::read_to_string(fixture(&format!("snapshots/{name}.json"))).unwrap()
}

#[track_caller]
fn inspect(status: i32, snapshot: &str, format: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("s.json"), snapshot).unwrap();
    exits(status, &mut bench(folder.path(), &["inspect", "--from", "s.json", "--format", format]))
}

fn edited(edit: impl FnOnce(&mut Value)) -> String {
    let mut snapshot = serde_json::from_str(&snapshot(KATA)).unwrap();
    edit(&mut snapshot);
    snapshot.to_string()
}

#[test]
fn a_snapshot_is_shown_as_a_tree_with_roles_sizes_and_reasons() {
    insta::assert_snapshot!(inspect(0, &snapshot("real/hybrid-gvisor-systrap"), "table").stdout);
}

#[test]
fn the_json_has_both_figures_and_each_process() {
    let json = inspect(0, &snapshot(KATA), "json").json();
    assert_eq!((&json["pss"], &json["footprint"]), (&json!(282 << 20), &json!(973 << 18)));
    let (zombie, qemu) = (&json["processes"][3], &json["processes"][4]);
    assert_eq!((&zombie["role"], &zombie["counted"]), (&json!("hypervisor"), &json!(false)));
    assert_eq!((&qemu["pid"], &qemu["pss"]), (&json!(120), &json!(250 << 20)));
    assert_eq!(qemu["cmdline"][1], "-name");
    assert_eq!(qemu["reasons"][2], "names the container in -name");
}

#[test]
fn incomplete_figures_are_null_and_the_command_fails() {
    let denied = edited(|s| s["processes"][0]["memory"] = json!({"unreadable": "denied"}));
    let ran = inspect(1, &denied, "json");
    assert_eq!((&ran.json()["pss"], &ran.json()["footprint"]), (&Value::Null, &Value::Null));
    assert_has(&ran.stderr, "incomplete: denied");
    assert_has(&inspect(1, &denied, "table").stdout, "pss unknown, footprint unknown");
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", snapshot(KATA).replace('\n', "\r\n"));
    assert_eq!(inspect(0, &saved, "json").stdout, inspect(0, &snapshot(KATA), "json").stdout);
}

#[test]
fn a_bad_snapshot_is_refused_with_its_name_and_the_cause() {
    for (text, cause) in [
        (String::new(), "not a snapshot"),
        (snapshot(KATA)[..900].to_owned(), "line "),
        (json!({"format": 2}).to_string(), "upgrade bench"),
        (edited(|s| s["processes"][1]["pid"] = json!("x")), "processes[1].pid"),
        (edited(|s| s["processes"][1]["pid"] = json!(100)), "pid 100 twice"),
    ] {
        let stderr = inspect(1, &text, "table").stderr;
        assert_has(&stderr, "s.json");
        assert_has(&stderr, cause);
    }
}

#[test]
fn escapes_and_a_ring_of_parents_are_shown_safely() {
    let odd = edited(|s| {
        s["processes"][0]["parent"] = json!(111);
        s["processes"][4]["cmdline"][0] = json!("qemu\u{1b}[2J");
    });
    let stdout = inspect(0, &odd, "table").stdout;
    assert!(!stdout.contains('\u{1b}'));
    assert_eq!(stdout.matches("\u{a0}virtiofsd").count(), 2, "{stdout}");
}

#[test]
fn it_takes_a_container_or_a_file_and_never_saves_what_it_read() {
    let folder = tempfile::tempdir().unwrap();
    exits(2, &mut bench(folder.path(), &["inspect"]));
    exits(2, &mut bench(folder.path(), &["inspect", "--from", "a", "--save", "b"]));
}
