use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::model::Isolation;
use crate::protocol::{Protocol, Source};

const WRAP: &str = r#"shape = "wrap"
prefix = ["{tools}/bwrap", "--bind", "{workspace}", "{workspace}", "--"]
tools = ["bwrap"]
[expect]
new_namespaces = ["mnt", "pid"]
write_outside = "denied"
"#;

const SESSION: &str = r#"shape = "session"
image = "tar"
prepare = [["podman", "import", "{image}", "{tag}"]]
create = [["podman", "run", "-d", "--name", "{id}", "{tag}", "sleep", "86400"]]
exec = ["podman", "exec", "-i", "{id}"]
remove = [["podman", "rm", "-f", "-t0", "{id}"]]
"#;

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(Into::into).collect()
}

#[test]
fn every_built_in_file_is_valid_and_says_what_it_stands_for() {
    assert!(built_in_names().contains(&"podman"));
    for name in built_in_names() {
        let file = SandboxFile::built_in(name).unwrap();
        let Common { stands_for, leaves_out, install, .. } = &file.common;
        assert!(stands_for.is_some() && leaves_out.is_some() && install.is_some(), "{name}");
        assert!(file.is_built_in());
    }
}

#[test]
fn a_built_in_name_on_other_commands_is_not_built_in() {
    assert!(!SandboxFile::parse("podman", SESSION).unwrap().is_built_in());
}

#[test]
fn a_mistake_is_refused_with_its_line_and_its_fix() {
    for (text, expected) in [
        (String::new(), r#"own.toml:1: shape: must be "wrap" or "session""#),
        (WRAP.replace("\"wrap\"", "\"warp\""), "the nearest valid one is `wrap`"),
        (format!("format = 2\nnew = 1\n{WRAP}"), "own.toml:1: format: is 2"),
        (WRAP.replace("tools =", "tool ="), "own.toml:3: tool: unknown key `tool`; the nearest"),
        (WRAP.replace("{workspace}", "{work_space}"), "own.toml:2: prefix[3]: unknown placeholder"),
        (WRAP.replace("\"pid\"", "\"pids\""), "own.toml:5: expect.new_namespaces[2]: unknown"),
        (WRAP.replace("[\"bwrap\"]", "[\"bin/bwrap\"]"), "own.toml:3: tools[1]: must be"),
        (WRAP.replace("[\"bwrap\"]", "[\"a\", \"/b/a\"]"), "is there twice"),
        ("shape = 'wrap'".into(), "prefix: is missing or empty"),
        (format!("root = '.'\n{WRAP}"), "own.toml:1: root: unknown key"),
        (SESSION.replace("exec = [", "# "), "exec: is missing or empty"),
        (SESSION.replace("remove = [[", "# "), "remove: is missing or empty"),
        (SESSION.replace(r#""podman", "rm""#, r#""podman rm""#), "own.toml:6: remove[1][1]: must"),
        (SESSION.replace(r#"["podman", "exec""#, r#"["{folder}""#), "own.toml:5: exec[1]: must"),
        (SESSION.replace("\"-t0\"", "\"{image}\""), "own.toml:6: remove[1][4]: unknown"),
        (SESSION.replace("\"-d\"", "\"{mounts}\""), "add `mount`"),
        (format!("{SESSION}mount = ['-v']"), "own.toml:7: mount: is never used"),
        (format!("{SESSION}prefix = []"), "own.toml:7: prefix: unknown key"),
    ] {
        let error = SandboxFile::parse("own.toml", &text).unwrap_err().to_string();
        assert!(error.contains(expected), "no {expected:?} in {error:?}");
    }
}

#[test]
fn a_key_is_placed_at_its_line_or_at_the_table_that_lacks_it() {
    let file = SandboxFile::parse("own.toml", WRAP).unwrap();
    let places = ["expect.write_outside", "expect.own_proc", "needs"].map(|key| file.place(key));
    assert_eq!(places, ["own.toml:6", "own.toml:4", "own.toml"]);
}

#[test]
fn only_a_change_of_meaning_changes_the_hash() {
    let folder = tempfile::tempdir().unwrap();
    let hash = |text: String| {
        std::fs::write(folder.path().join("own.toml"), text).unwrap();
        SandboxFile::named("own.toml", folder.path()).unwrap().sha256
    };
    let saved_by_windows = format!("\u{feff}# Mine.\n\n{WRAP}").replace('\n', "\r\n");
    assert_eq!(hash(WRAP.into()), hash(saved_by_windows));
    assert_ne!(hash(WRAP.into()), hash(WRAP.replace("--bind", "--ro-bind")));
}

#[test]
fn a_value_stays_in_its_word_and_a_word_without_its_value_goes() {
    let values = Values::default().with("id", "a b {id}").with_words("mounts", words("-v x"));
    assert_eq!(
        values.expand(&words("run n={id} --cpus={cpus} {mounts} ${id} {{id}} {}")),
        ["run", "n=a b {id}", "-v", "x", "${id}", "{{id}}", "{}"]
    );
}

fn protocol_with(arms: &str, folder: &Path) -> anyhow::Result<Source> {
    std::fs::write(folder.join("wrap.toml"), WRAP).unwrap();
    let text = format!(
        "arms = [{{ name = 'runc', isolation = 'namespaces' }}, \
         {{ name = 'runsc', isolation = 'gvisor' }}, {arms}]\n\
         images.own.reference = 'debian'\n\
         workloads = [{{ name = 'start', kind = 'startup', image = 'own' }}]"
    );
    std::fs::write(folder.join("protocol.toml"), text).unwrap();
    Source::open(folder)
}

#[test]
fn a_protocol_holds_its_sandboxes_and_its_hash_and_its_copy_cover_them() {
    let folder = tempfile::tempdir().unwrap();
    let arms = "{ name = 'a', sandbox = 'wrap.toml', inside = 'runsc' }, \
                { name = 'b', sandbox = 'podman' }";
    let source = protocol_with(arms, folder.path()).unwrap();
    let protocol = &source.protocol;
    assert_eq!(protocol.arms[2].isolation, Isolation::Gvisor);
    assert_eq!(protocol.outer_of(&protocol.arms[2]), protocol.arm("runsc"));
    let stored = serde_json::to_string(protocol).unwrap();
    assert_eq!(serde_json::from_str::<Protocol>(&stored).unwrap(), *protocol);

    let hash = source.hash().unwrap();
    let copy = tempfile::tempdir().unwrap();
    source.copy_to(copy.path(), false).unwrap();
    assert_eq!(Source::open(copy.path()).unwrap().hash().unwrap(), hash);
    std::fs::write(copy.path().join("wrap.toml"), WRAP.replace("--bind", "--ro-bind")).unwrap();
    assert_ne!(Source::open(copy.path()).unwrap().hash().unwrap(), hash);

    let mut later = Source::open(folder.path()).unwrap();
    later.protocol.arms[3].sandbox.as_mut().unwrap().sha256 = "of a later release".into();
    assert_ne!(later.hash().unwrap(), hash);
}

#[test]
fn an_arm_that_cannot_work_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for (keys, expected) in [
        ("sandbox = 'podmn'", "one is `podman`"),
        ("sandbox = 'gone.toml'", "there is no file"),
        ("sandbox = { source = 'podman' }", "in quotes"),
        ("sandbox = 'podman', inside = 'runc'", "only for an arm whose `sandbox` is a wrap"),
        ("sandbox = 'podman', path = 'crun'", "is for a runtime"),
        ("sandbox = 'wrap.toml', inside = 'runs'", "unknown arm `runs`"),
        ("sandbox = 'wrap.toml', inside = 'a'", "which is a wrap"),
        ("sandbox = 'wrap.toml', isolation = 'kata'", "differs from that of `runc`"),
    ] {
        let arm = format!("{{ name = 'a', {keys} }}");
        let error = protocol_with(&arm, folder.path()).err().unwrap().to_string();
        assert!(error.contains(expected), "no {expected:?} in {error:?}");
    }
}

#[test]
fn runtimes_may_name_a_built_in_sandbox_a_file_and_a_wrap_inside_an_arm() {
    let folder = tempfile::tempdir().unwrap();
    let mut protocol = protocol_with("", folder.path()).unwrap().protocol;
    let path = folder.path().join("wrap.toml").display().to_string();
    let asked = words(&format!("runc podman podman {path} {path}@runsc wrap@podman unknown"));
    assert_eq!(
        protocol.add_sandboxes(&asked).unwrap(),
        words("runc podman podman wrap wrap-in-runsc wrap-in-podman unknown")
    );
    assert_eq!(protocol.arms.len(), 6);
    assert_eq!(protocol.arm("wrap-in-runsc").unwrap().isolation, Isolation::Gvisor);
    let error = protocol.add_sandboxes(&words("podman@runc")).unwrap_err().to_string();
    assert!(error.contains("podman is no wrap"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(29),
        failure_persistence: None,
        ..ProptestConfig::with_cases(200)
    })]

    #[test]
    fn a_damaged_file_is_read_or_refused_with_a_line(
        start in 0..SESSION.len(),
        length in 0..20_usize,
        put in "[\\[\\]{}\"=, a-z\n]{0,6}",
    ) {
        let mut text = SESSION.to_owned();
        text.replace_range(start..SESSION.len().min(start + length), &put);
        if let Err(error) = SandboxFile::parse("own.toml", &text) {
            prop_assert!(regex::regex!(r"^own\.toml:\d+: ").is_match(&error.to_string()), "{error}");
        }
    }
}
