//! Wraps, honest and otherwise, in real sandboxes.

use sandbox_bench::model::{Forbidden, Namespace, ProgramRole, Proof};
use sandbox_bench::store::Run;
use serde_json::json;

use crate::lab::{self, Lab};
use crate::steps::workload;
use crate::support::{assert_has, exits};

const ALL_WAYS: &str = "ways = ['one-container', 'exec-per-command', 'container-per-command']";

/// Only the working folder can be written, and the runner's own folder is hidden.
const STRICT: &str = r#"shape = "wrap"
tools = ["bwrap"]
needs = ["user-namespaces"]
prefix = ["{tools}/bwrap", "--unshare-pid", "--die-with-parent", "--ro-bind", "/", "/", "--dev", "/dev",
    "--proc", "/proc", "--tmpfs", "/.bench", "--bind", "{workspace}", "{workspace}", "--"]
"#;

fn proof<'a>(run: &'a Run, arm: &str) -> &'a Proof {
    let facts = run.manifest.arms.iter().find(|facts| facts.name == arm);
    facts.unwrap_or_else(|| panic!("{:?}", run.manifest.not_measured)).proof.as_ref().unwrap()
}

fn lab_with_trace(ways: &str, commands: &[&str]) -> Lab {
    let fields =
        "traces = ['mine.json']\ncompare = 'each'\nworkdir = '/work'\nstorage = ['volume']";
    let lab = Lab::new(&workload("mine", "replay", &format!("{fields}\n{ways}")));
    let steps = commands.iter().map(|text| json!({"kind": "command", "command": text}));
    let trace = json!({
        "format": 1,
        "cwd": "/it's mine",
        "carries": "folder-and-variables",
        "steps": Vec::from_iter(steps),
    });
    lab.write("mine.json", &trace.to_string());
    lab
}

#[test]
fn state_carries_over_in_every_way_where_a_wrap_shares_only_the_working_folder() {
    let look =
        "echo $PWD $NAME $(id -u) $(ls /.bench | wc -l); echo x >/proc/sys/kernel/domainname";
    let lab = lab_with_trace(ALL_WAYS, &["mkdir src; cd src; export NAME='a b'", look]);
    lab.write("strict.toml", STRICT);
    let arms = ["--runtimes", "runc,strict.toml"];
    assert_has(&exits(1, &mut lab.run_command(&arms)).stderr, "add --allow-privileges");

    let run = lab.run(&[&arms[..], &["--allow-privileges", "--allow-unfaithful"]].concat());
    assert_eq!(proof(&run, "strict").floor.as_deref(), Some("runc-floor"));
    let loosened = run.samples.iter().filter(|sample| sample.arm != "runc");
    assert_eq!(loosened.clone().count(), 6);
    for sample in loosened {
        let last = &sample.reading.steps[1];
        assert_has(&last.output, "/it's mine/src a b 61000");
        assert_eq!(last.output.contains("61000 0\n"), sample.arm == "strict", "{sample:?}");
        assert_eq!((last.exit_code, last.left_running), (Some(1), false), "{sample:?}");
    }
    assert_eq!(lab.leftovers(), "");
}

#[test]
fn a_wrap_is_measured_only_if_it_conforms_and_is_said_to_have_only_what_it_showed() {
    let lab = Lab::new(&lab::startup(1));
    let wrap = |name: &str, rest: &str| lab.write(name, &format!("shape = 'wrap'\n{rest}"));
    wrap("boasts.toml", "prefix = ['env']\nexpect = { write_outside = 'denied' }");
    wrap("loses.toml", r#"prefix = ['sh', '-c', '"$@"; exit 0', 'sh']"#);
    wrap("modest.toml", "prefix = ['env']");
    wrap("absent.toml", "prefix = ['{tools}/no-such-tool']\ntools = ['no-such-tool']");
    let run = lab.run(&["--runtimes", "runc,boasts.toml,loses.toml,modest.toml,absent.toml"]);

    let refusals: Vec<_> = run.manifest.not_measured.iter().map(ToString::to_string).collect();
    assert_has(&refusals[0], "a write outside the working folder got through");
    assert_has(&refusals[0], "`expect.write_outside` at boasts.toml:3");
    assert_has(
        &refusals[1],
        "a command that exited with 42 gave 0. Fix: change `prefix` at loses.toml:2",
    );
    assert_has(&refusals[2], "no-such-tool is not installed");
    let measured: Vec<_> =
        run.samples.iter().map(|it| (it.arm.as_str(), it.reading.failure())).collect();
    assert!(measured.len() == 2 && measured.contains(&("modest", None)), "{measured:?}");
    assert!(proof(&run, "modest").isolates_nothing());
    assert_has(&lab.report("markdown").stdout, "It isolates nothing beyond runc");
    assert_eq!(lab.leftovers(), "");
}

#[test]
fn bubblewrap_proves_its_isolation_and_denies_the_paths_that_growth_gives_it() {
    let sizes =
        "grows = 'denied-paths'\nsizes = [3, 4000]\nrun = 'true'\nrepeats = 1\ntimeout = '1m'";
    let lab = Lab::new(&workload("denied", "growth", sizes));
    let run = lab.run(&["--runtimes", "runc,bubblewrap", "--allow-privileges"]);

    let proof = proof(&run, "bubblewrap");
    assert_eq!(
        proof.new_namespaces,
        [Namespace::User, Namespace::Mnt, Namespace::Pid, Namespace::Net]
    );
    assert_eq!(
        proof.forbids,
        [Forbidden::WriteOutside, Forbidden::Background, Forbidden::SharedLoopback]
    );
    let mut programs = run.manifest.arms.iter().flat_map(|arm| &arm.programs);
    assert!(programs.any(|it| it.role == ProgramRole::Tool && it.path.ends_with("/bwrap")));
    // It takes at most 9,000 arguments.
    for sample in run.samples.iter().filter(|sample| sample.arm == "bubblewrap") {
        let reading = &sample.reading;
        assert_eq!(reading.value("guest_time").is_some(), reading.labels["size"] == "3");
        assert!(reading.notes.is_empty(), "{reading:?}");
    }
    assert_has(&lab.report("table").stdout, "fails");
    let against = &lab.report("json").json()["floor_comparisons"][0];
    assert_eq!([&against["runtime"], &against["baseline"]], ["bubblewrap", "runc-floor"]);
}

/// Needs Debian 13's packages or image, and Codex on `PATH`.
#[test]
#[ignore = "makes an image of Debian"]
fn landlock_and_codex_forbid_what_they_are_known_to() {
    let lab =
        lab_with_trace("ways = ['one-container']", &["mkdir src; cd src", "touch ../a /tmp/a"]);
    let run = lab.run(&["--runtimes", "runc,landlock,codex", "--allow-privileges", "--strict"]);
    assert_eq!(proof(&run, "landlock").landlock_layers, 1);
    assert!(proof(&run, "codex").forbids.contains(&Forbidden::WriteGit));
    for sample in &run.samples {
        let codes = Vec::from_iter(sample.reading.steps.iter().map(|step| step.exit_code));
        assert_eq!(codes, [Some(0); 2], "{sample:?}");
    }
}
