//! The manual: its commands run, and its links lead somewhere.

use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::support::exits;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let docs =
        std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let read = |path: PathBuf| (path.clone(), std::fs::read_to_string(path).unwrap());
    pages.chain([Path::new(ROOT).join("README.md")]).map(read).collect()
}

#[test]
fn every_command_that_needs_no_engine_works() {
    let block = Regex::new(r"(?s)```sh test\n(.*?)```").unwrap();
    let programs = Path::new(env!("CARGO_BIN_EXE_bench")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let mut pages_run = 0;
    for (page, text) in pages() {
        let script: String = block.captures_iter(&text).map(|found| found[1].to_owned()).collect();
        if script.is_empty() {
            continue;
        }
        let scratch = tempfile::tempdir().unwrap();
        let inputs = ["results/reference", "protocol", "workloads", "images", "tests/fixtures"];
        exits(
            0,
            Command::new("cp")
                .args(["-r", "--parents"])
                .args(inputs)
                .arg(scratch.path())
                .current_dir(ROOT),
        );
        let mut shell = Command::new("sh");
        shell.args(["-exc", &script]).arg(page).current_dir(&scratch).env("PATH", &path);
        exits(
            0,
            shell
                .env("BENCH_STATE_DIR", scratch.path().join("state"))
                .env("DOCKER_HOST", "unix:///nonexistent"),
        );
        pages_run += 1;
    }
    assert!(pages_run >= 5);
}

#[test]
fn every_link_leads_to_a_file_and_the_readme_lists_every_page() {
    let link = Regex::new(r"\]\(([^):#]+)(?:#[^)]*)?\)").unwrap();
    let readme = std::fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            assert!(page.with_file_name(&found[1]).exists(), "{}: {}", page.display(), &found[1]);
        }
        let name = page.strip_prefix(ROOT).unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || readme.contains(&format!("({name})")),
            "the README lacks {name}"
        );
    }
}
