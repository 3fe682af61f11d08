//! Files that hold many sessions.

use std::fs;
use std::io::{Cursor, Write};

use sandbox_bench::transcript;
use serde_json::{Value, json};
use tempfile::tempdir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::import;
use super::records::{case, lines, outline};
use crate::support::assert_has;

/// Each session of a file with this name, as `NAME: STEPS` or `NAME: fault`.
fn sessions(name: &str, content: impl AsRef<[u8]>) -> Vec<String> {
    let folder = tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    let mut names = Vec::new();
    let mut found = Vec::new();
    transcript::each_session(&path, |session| {
        let name = session.name.clone();
        let steps = session.open().map(|imported| outline(&imported.trace).join(", "));
        found.push(format!("{name}: {}", steps.as_deref().unwrap_or("fault")));
        names.push(name);
        Ok(())
    })
    .unwrap();
    assert_eq!(transcript::session_names(&path).unwrap(), names);
    found
}

fn messages(command: &str) -> Value {
    let function = json!({"name": "bash", "arguments": {"command": command}});
    json!([
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
    ])
}

fn sample(id: impl Into<Value>, epoch: u32, command: &str) -> Value {
    let call = json!({"id": "1", "function": "bash", "arguments": {"cmd": command}});
    let messages = json!([{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]);
    json!({"id": id.into(), "epoch": epoch, "target": "", "messages": messages})
}

fn archive(method: CompressionMethod, members: &[(&str, String)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_session_is_read_in_one_pass_under_a_name_of_its_own() {
    assert_eq!(
        sessions("r.jsonl", case("responses-rollouts.jsonl")),
        ["a-1: make = 0, make check = 2", "a-2: ls = 0"]
    );
    let named = |command| json!({"instance_id": "a", "messages": messages(command)});
    let repeated = [named("ls"), named("pwd")];
    assert_eq!(sessions("r.jsonl", lines(&repeated)), ["a: ls", "a#2: pwd"]);
    assert_eq!(sessions("r.json", format!("{:#}", json!(repeated))), ["a: ls", "a#2: pwd"]);
    let unnamed = lines(&[messages("ls"), messages("pwd")]);
    assert_eq!(sessions("v1.2.traj.jsonl", unnamed), ["v1.2: ls", "v1.2#2: pwd"]);
    assert_eq!(sessions("history.txt", "ls\n"), ["history: ls"]);
}

#[test]
fn a_damaged_session_spoils_no_other() {
    let file = format!("{}\n{{\"cut\n\n{}\n", messages("ls"), messages("pwd"));
    assert_eq!(sessions("r.jsonl", &file), ["r: ls", "r#2: fault", "r#3: pwd"]);
    assert_has(&import(1, &file, &["--instance", "2"]).stderr, "line 2 is not valid JSON");
    assert_eq!(import(0, &file, &["--instance", "4"]).json()["steps"][0]["command"], "pwd");
}

#[test]
fn inspects_samples_are_the_same_in_json_and_in_an_archive() {
    let samples = [sample(0, 1, "ls"), sample(1, 1, "pwd"), sample("a/b", 2, "make")];
    let expected = ["0: ls", "1: pwd", "a/b#2: make"];
    let log = json!({"version": 2, "eval": {"task": "t"}, "results": "NAN", "samples": samples});
    let log = format!("{log:#}").replace("\"NAN\"", "NaN");
    assert_eq!(sessions("log.json", &log), expected);
    // The first sample is not the one whose id is 1.
    assert_eq!(import(0, &log, &["--instance", "1"]).json()["steps"][0]["command"], "pwd");
    for method in [CompressionMethod::Deflated, CompressionMethod::Zstd] {
        let members = [
            ("header.json", "{}".to_owned()),
            ("samples/0_epoch_1.json", samples[0].to_string()),
            ("samples/1_epoch_1.json", samples[1].to_string()),
            ("samples/a/b_epoch_2.json", samples[2].to_string()),
        ];
        assert_eq!(sessions("log.eval", archive(method, &members)), expected);
    }
}

#[test]
fn an_archive_that_is_foreign_damaged_or_too_large_is_refused() {
    let stored =
        |name| archive(CompressionMethod::Stored, &[(name, sample(1, 1, "ls").to_string())]);
    assert_has(&import(1, stored("notes.json"), &[]).stderr, "holds no samples of Inspect's");
    let whole = stored("samples/1_epoch_1.json");
    assert_has(&import(1, &whole[..whole.len() / 2], &[]).stderr, "damaged or unfinished");

    let mut changed = whole.clone();
    let command = whole.windows(4).position(|bytes| bytes == b"\"ls\"").unwrap();
    changed[command + 1] = b'x';
    assert_has(&import(1, changed, &[]).stderr, "samples/1_epoch_1.json: Invalid checksum");

    // The size that it unpacks to stands 24 bytes into its entry in the directory.
    let mut huge = whole.clone();
    let entry = whole.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    huge[entry + 24..entry + 28].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    assert_has(&import(1, huge, &[]).stderr, "the limit is 1000 times the archive's size");
}
