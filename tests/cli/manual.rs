//! The manual: its commands run, and its links lead somewhere.

use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use walkdir::WalkDir;

use crate::support::{bench, exits};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each page's path and text, with the README's.
fn pages() -> Vec<(PathBuf, String)> {
    let mut paths = vec![Path::new(ROOT).join("README.md")];
    for entry in std::fs::read_dir(Path::new(ROOT).join("docs")).unwrap() {
        paths.push(entry.unwrap().path());
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    paths.into_iter().map(|path| (path.clone(), read(&path))).collect()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(text: &str) -> Vec<String> {
    let mut anchors = Vec::new();
    let mut in_code = false;
    for line in text.lines() {
        if line.starts_with("```") {
            in_code = !in_code;
        } else if line.starts_with('#') && !in_code {
            let mut title = line.trim_start_matches('#').trim().to_lowercase();
            title.retain(|character| character.is_alphanumeric() || "-_ ".contains(character));
            anchors.push(title.replace(' ', "-"));
        }
    }
    anchors
}

/// Whether `link`, a path with an optional `#anchor`, leads somewhere from the file `from`.
fn leads_somewhere(from: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { from.to_owned() } else { from.with_file_name(path) };
    if !target.exists() {
        return false;
    }
    anchor.is_empty() || anchors(&read(&target)).iter().any(|known| known == anchor)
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
        let inputs = [
            "results/reference",
            "results/real-sessions",
            "protocol",
            "workloads",
            "images",
            "tests/fixtures",
        ];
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
fn each_ratio_in_the_readme_is_one_that_a_committed_run_gives() {
    let folder = tempfile::tempdir().unwrap();
    let briefs = ["results/real-sessions", "results/reference"].map(|run| {
        let run = format!("{ROOT}/{run}");
        exits(0, &mut bench(folder.path(), &["report", "table", &run, "--brief"])).stdout
    });
    let readme = read(&Path::new(ROOT).join("README.md"));
    let ratio = Regex::new(r"[0-9.]+x \[[0-9., ]+\]").unwrap();
    let quoted: Vec<_> = ratio.find_iter(&readme).map(|found| found.as_str()).collect();
    assert!(quoted.len() >= 3);
    for ratio in quoted {
        assert!(briefs.iter().any(|brief| brief.contains(ratio)), "{ratio}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_to_a_heading_in_it() {
    // A link with a colon in it leads to another site.
    let link = Regex::new(r"\]\(([^):]+)\)").unwrap();
    let changelog = Path::new(ROOT).join("CHANGELOG.md");
    let mut files = pages();
    files.push((changelog.clone(), read(&changelog)));
    let mut broken = Vec::new();
    for (file, text) in files {
        for found in link.captures_iter(&text) {
            if !leads_somewhere(&file, &found[1]) {
                broken.push(format!("{}: {}", file.display(), &found[1]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read(&Path::new(ROOT).join("README.md"));
    for (page, _) in pages() {
        let name = page.strip_prefix(ROOT).unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || readme.contains(&format!("({name})")),
            "the README lacks {name}"
        );
    }
}

/// `images` and `workloads` are left out: the shipped protocols' hashes cover their files.
#[test]
fn every_page_that_the_source_names_exists() {
    let page = Regex::new(r"(?:^|[^\w/])(docs/[\w-]+\.md(?:#[\w-]+)?)").unwrap();
    let readme = Path::new(ROOT).join("README.md");
    let mut named = 0;
    let mut broken = Vec::new();
    for folder in ["src", "runner", "benches", "scripts", "protocol", "deploy", "tests/cli"] {
        for entry in WalkDir::new(Path::new(ROOT).join(folder)) {
            let path = entry.unwrap().into_path();
            // Folders and compiled files are no text.
            let Ok(text) = std::fs::read_to_string(&path) else { continue };
            for found in page.captures_iter(&text) {
                named += 1;
                if !leads_somewhere(&readme, &found[1]) {
                    broken.push(format!("{}: {}", path.display(), &found[1]));
                }
            }
        }
    }
    assert!(named > 0);
    assert_eq!(broken, [""; 0]);
}
