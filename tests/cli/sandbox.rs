//! `bench sandbox`, and sandboxes' files in other commands, as far as they need no engine.

use std::process::Command;

use sandbox_bench::protocol::sandbox::SandboxFile;
use sandbox_bench::store::Run;

use crate::support::{Ran, assert_has, bench, exits, fixture};

fn run(status: i32, line: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(fixture("sandbox/lxc.toml"), folder.path().join("lxc.toml")).unwrap();
    std::fs::write(folder.path().join("bad.toml"), "shape = 'session'\n\nexecs = []").unwrap();
    let mut command = bench(folder.path(), &Vec::from_iter(line.split(' ')));
    exits(status, command.env("DOCKER_HOST", "unix:///nonexistent").env("PATH", "/nonexistent"))
}

#[test]
fn the_list_says_what_is_missing_and_show_prints_the_file() {
    assert_has(&run(0, "sandbox list").stdout, "no: podman is not installed; install the");
    let shown = run(0, "sandbox show podman").stdout;
    assert_eq!(shown, include_str!("../../protocol/sandboxes/podman.toml"));
}

#[test]
fn each_mistake_is_refused_with_its_fix() {
    for (status, line, words) in [
        (2, "sandbox show podmn", "the nearest valid one is `podman`"),
        (2, "sandbox check podmn", "the nearest valid one is `podman`"),
        (2, "sandbox check runsc", "is a runtime"),
        (1, "sandbox check gone.toml", "there is no file gone.toml"),
        (1, "sandbox check bad.toml", "bad.toml:3: execs: unknown key"),
    ] {
        assert_has(&run(status, line).stderr, words);
    }
}

#[test]
fn only_a_file_that_is_not_built_in_is_shown_and_needs_the_flag() {
    for line in [
        "sandbox check lxc.toml",
        "sandbox check landlock@lxc.toml",
        "doctor --runtimes lxc.toml",
        "run --quick --runtimes runc,lxc.toml",
        "run --quick --runtimes runc,bubblewrap@lxc.toml --allow-privileges",
    ] {
        let said = run(1, line).stderr;
        assert_has(&said, "  remove: lxc-stop '{options}' '--name={id}' --kill\n");
        assert_has(&said, "add --allow-host-commands");
    }
    assert_has(&run(0, "run --runtimes runc,lxc.toml --dry-run").stdout, "exec: lxc-attach");
    assert!(!run(0, "run --runtimes runc,podman --dry-run").stdout.contains("host-commands"));
}

#[test]
fn the_manuals_file_is_the_one_that_is_tested() {
    let file = std::fs::read_to_string(fixture("sandbox/lxc.toml")).unwrap();
    assert_has(include_str!("../../docs/setup.md"), &format!("```toml\n{file}```"));
}

#[test]
fn the_frozen_run_has_its_files_whole_and_a_changed_one_shows_in_a_comparison() {
    let frozen = fixture("run/format-3-sandboxes");
    let stored = Run::open(&frozen).unwrap();
    let protocol = &stored.manifest.protocol;
    assert!(stored.is_finished() && protocol.arm("bubblewrap").unwrap().wrap().is_some());
    let file = SandboxFile::named("lxc.toml", &frozen.join("protocol")).unwrap();
    assert_eq!(protocol.arm("lxc").unwrap().sandbox.as_ref(), Some(&file));

    let folder = tempfile::tempdir().unwrap();
    exits(0, Command::new("cp").arg("-r").arg(&frozen).arg(folder.path().join("run")));
    exits(0, &mut bench(folder.path(), &["export", "run", "-o", "public", "--redact"]));
    let public = std::fs::read_to_string(folder.path().join("public/manifest.json")).unwrap();
    assert!(public.contains(&file.sha256) && !public.contains("--lxcpath"));
    exits(0, &mut bench(folder.path(), &["report", "markdown", "public"]));

    let manifest = folder.path().join("run/manifest.json");
    let text = std::fs::read_to_string(&manifest).unwrap();
    std::fs::write(manifest, text.replace("--clear-env", "--keep-env")).unwrap();
    let compared = exits(0, bench(folder.path(), &["compare"]).arg(&frozen).arg("run")).stdout;
    assert_has(&compared, "protocol.arms.lxc.sandbox.exec");
}
