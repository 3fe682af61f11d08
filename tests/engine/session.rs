//! A whole session under runc and gVisor: its memory, its pauses, and kills that it survives.

use sandbox_bench::model::FailureKind;
use serde_json::json;

use crate::lab::Lab;
use crate::steps::{succeeded, workload};
use crate::support::{assert_has, exits};

const MIB: f64 = 1024.0 * 1024.0;

/// Fills the memory, holds it for a tenth of a second, and ends.
fn hold(mib: u32) -> String {
    format!("dd if=/dev/zero bs={mib}M count=1 | (head -c 1 >/dev/null; sleep 0.1)")
}

#[test]
fn a_moments_peak_shows_within_a_tenth_and_neither_the_set_up_nor_the_page_cache_does() {
    let fields = format!(
        "workdir = '/work'\nstorage = ['volume']\nsetup = ['{}', 'sleep 1']\nsteps = [
            {{ name = 'writes', run = 'dd if=/dev/zero of=file bs=1M count=100' }},
            {{ name = 'holds', run = '{}' }},
            {{ name = 'rests', run = 'sleep 1' }},
        ]",
        hold(400),
        hold(300)
    );
    let lab = Lab::new(&workload("peak", "steps", &fields));
    lab.edit("256 MiB", "1 GiB");
    for (arm, reading) in succeeded(&lab.run(&[]), "peak") {
        let [peak, mean] =
            ["peak_footprint", "mean_footprint"].map(|metric| reading.value(metric).unwrap() / MIB);
        assert!((300.0..330.0).contains(&peak), "{arm}: {peak} MiB");
        assert!(2.0 < mean && mean < peak * 0.9, "{arm}: {mean} MiB");
    }
    assert_has(&lab.report("html").stdout, "the footprint over time");
}

#[test]
fn a_paced_session_at_rest_has_the_footprint_of_an_idle_sandbox_and_gives_a_plan() {
    let replay = "traces = ['mine.json']\ncompare = 'each'\nways = ['one-container']";
    let idle = "command = ['sleep', '99']\nread_after = '1s'\ncpu_window = '500ms'";
    let lab = Lab::new(&(workload("idle", "idle", idle) + &workload("mine", "replay", replay)));
    let steps = [("true", 0.0), (&*hold(100), 2.0)].map(
        |(command, pause)| json!({"kind": "command", "command": command, "pause": pause, "exit_code": 0}),
    );
    lab.write("mine.json", &json!({"format": 1, "steps": steps}).to_string());
    let run = lab.run(&["--paced"]);
    for (arm, reading) in succeeded(&run, "mine") {
        let session = &reading.sessions[0];
        assert!(session.seconds >= reading.value("host_time").unwrap() + 2.0, "{arm}: {session:?}");
        let idle = succeeded(&run, "idle").into_iter().find(|(name, _)| *name == arm).unwrap().1;
        let idle = idle.value("footprint").unwrap();
        let levels = session.footprint.as_ref().unwrap().levels.iter();
        let like_idle = levels.filter(|(bytes, _)| (bytes - idle).abs() < 5.0 * MIB);
        assert!(
            like_idle.map(|(_, seconds)| seconds).sum::<f64>() > 1.5,
            "{arm}: {idle} {session:?}"
        );
    }
    assert_has(&lab.report("table").stdout, "the session works");

    let node = ["--node-cpus", "1000", "--node-memory", "1400MiB", "--format", "json"];
    exits(0, &mut lab.bench(&["export", "out", "-o", "public", "--redact"]));
    let [plan, public] = ["out", "public"].map(|folder| {
        exits(0, lab.bench(&["capacity", folder]).args(node)).json()["runtimes"].take()
    });
    assert_eq!(plan, public);
    for arm in plan.as_array().unwrap() {
        assert_eq!(arm["limited_by"], "memory");
        assert!((10..=13).contains(&arm["sessions_per_node"].as_u64().unwrap()), "{arm}");
    }
}

#[test]
fn a_command_that_succeeds_after_its_child_was_killed_for_memory_fails_its_sample() {
    let greedy = "dd if=/dev/zero of=/dev/null bs=600M count=1; true";
    let ways = "ways = ['one-container', 'exec-per-command', 'container-per-command']";
    let replay = format!("traces = ['t.json']\ncompare = 'sum'\nstorage = ['volume']\n{ways}");
    let exec = format!("command = ['sh', '-c', '{greedy}']\nrepeats = 1");
    // gVisor dies whole at the limit, so both arms are runc.
    let twin = "[[arms]]\nname = 'twin'\nruntime = 'runc'\nisolation = 'namespaces'\n".to_owned();
    let lab =
        Lab::new(&(twin + &workload("ways", "replay", &replay) + &workload("warm", "exec", &exec)));
    let steps = [greedy, "true"].map(|command| json!({"kind": "command", "command": command}));
    lab.write("t.json", &json!({"format": 1, "steps": steps}).to_string());
    let run = lab.run_in_vain(&["--runtimes", "runc,twin"]);
    assert_eq!(run.samples.len(), 8);
    for sample in &run.samples {
        assert_eq!(sample.reading.failure().unwrap().kind, FailureKind::OutOfMemory, "{sample:?}");
        assert!(sample.reading.steps.iter().all(|step| step.exit_code == Some(0)), "{sample:?}");
    }
    assert_eq!(lab.leftovers(), "");
}
