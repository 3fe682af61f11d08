//! Made-up folders of sessions. The modules here test what is said of them.

mod commands;
mod losses;
mod stopping;
mod totals;

use std::time::Duration;

use serde_json::json;

use super::*;
use crate::analysis::replay::tests::fail;
use crate::analysis::tests::{assert_near, replay_settings};
use crate::analysis::{Effect, analyse, has_valid_sample};
use crate::base::units::Unit;
use crate::model::{Failure, FailureKind, Outcome, Profile, Session, StepResult};
use crate::protocol::{Storage, Way};
use crate::store::{Fleet, FoundSession, NotReplayed, Retry, SessionSetting, TakenSession};
use crate::synthetic;

const MIB: f64 = 1024.0 * 1024.0;
const COMMANDS: [&str; 2] = ["git status", "pytest -q"];

/// The session at place N is `task-N`. Under runc its steps take 0.1 s and 2 to 5 s, and it peaks at
/// 100 MiB. The first five have two rounds, and the others one.
pub struct Folder {
    pub found: usize,
    pub tried: usize,
    pub arms: &'static [&'static str],
    /// How many times as much every other arm takes, give or take a tenth.
    pub factor: f64,
    /// Alters a step, by arm, place, round and the step's number.
    pub change: fn(&str, usize, u32, usize, &mut StepResult),
}

impl Folder {
    pub fn of(found: usize, tried: usize) -> Self {
        Self { found, tried, arms: &["runc", "runsc"], factor: 2.0, change: |_, _, _, _, _| {} }
    }

    pub fn run(&self) -> Run {
        let mut run = synthetic::run(self.arms);
        replay_settings(&mut run).traces.clear();
        run.manifest.protocol.workloads.retain(|workload| workload.name == "agent-replay");
        let found = |place| FoundSession { name: format!("task-{place}"), ..Default::default() };
        run.manifest.fleet = Some(Fleet {
            workload: "agent-replay".into(),
            sessions: (0..self.found).map(found).collect(),
            ..Fleet::default()
        });
        run.sessions = (0..self.tried).map(|place| self.session(place)).collect();
        run
    }

    fn session(&self, place: usize) -> TakenSession {
        let steps =
            COMMANDS.map(|text| json!({"kind": "command", "command": text, "exit_code": 0}));
        let mut samples = Vec::new();
        for round in 1..=if place < 5 { 2 } else { 1 } {
            samples.extend(self.arms.iter().map(|arm| self.sample(arm, place, round)));
        }
        TakenSession {
            place,
            setting: Some(SessionSetting {
                images: Default::default(),
                way: Way::OneContainer,
                storage: Storage::Rootfs,
                timeout: Duration::from_secs(60),
                repo: None,
            }),
            trace: serde_json::from_value(json!({"format": 1, "steps": steps})).unwrap(),
            samples,
            ..TakenSession::default()
        }
    }

    fn sample(&self, arm: &str, place: usize, round: u32) -> Sample {
        let trace = Fleet::trace_name(place);
        let factor = match arm {
            "runc" | "control" => 1.0,
            _ => self.factor * [0.9, 1.0, 1.1][place % 3] + f64::from(round - 1) / 100.0,
        };
        let mut sample =
            Sample { workload: "agent-replay".into(), arm: arm.into(), round, ..Sample::default() };
        let reading = &mut sample.reading;
        reading.labels = synthetic::labels(&[
            ("storage", "rootfs"),
            ("trace", &trace),
            ("way", "one-container"),
        ]);
        for (number, seconds) in [(1, 0.1), (2, 2.0 + (place % 4) as f64)] {
            let mut result = StepResult {
                name: format!("{trace}#{number}"),
                exit_code: Some(0),
                guest_seconds: seconds * factor,
                host_seconds: seconds * factor,
                cpu_seconds: Some(seconds * factor),
                ..StepResult::default()
            };
            (self.change)(arm, place, round, number, &mut result);
            reading.steps.push(result);
        }
        let seconds: f64 = reading.steps.iter().map(|step| step.host_seconds).sum();
        let peak = factor * 100.0 * MIB;
        reading.set(Metric::HostTime, Unit::Seconds.of(seconds));
        reading.set(Metric::CpuTime, Unit::Seconds.of(seconds));
        reading.set(Metric::PeakFootprint, Unit::Bytes.of(peak));
        let footprint = Some(Profile { peak, levels: vec![(peak, seconds)], ..Profile::default() });
        reading.sessions =
            vec![Session { seconds, cpu_seconds: Some(seconds), footprint, ..Session::default() }];
        sample
    }
}

/// The first `missing` sessions were not replayed, most for want of an image.
pub fn with_missing(mut run: Run, missing: usize) -> Run {
    for (place, session) in run.sessions.iter_mut().enumerate().take(missing) {
        let (kind, reason, fix) = match place % 4 {
            3 => (Hindrance::Unfaithful, "the image lacks pytest".into(), "use --image"),
            _ => (Hindrance::Image, format!("there is no image task-{place}"), "add --pull"),
        };
        let not_replayed = Some(NotReplayed { kind, reason, fix: fix.into() });
        *session = TakenSession { place, not_replayed, ..TakenSession::default() };
    }
    run
}

/// Under runsc, task-0 breaks, task-1 times out until it gets 120 s, task-2 fails once, and task-3
/// is killed for memory even with 8 GiB.
pub fn mishaps() -> Run {
    let mut folder = Folder::of(60, 44);
    folder.change = |arm, place, round, step, result| match (arm, place, round, step) {
        ("runsc", 0, _, 2) | ("runsc", 2, 1, 2) => fail(result, 1, "Operation not supported\n"),
        ("runsc", 1, _, 2) => result.exit_code = None,
        _ => {}
    };
    let mut run = folder.run();
    let mut sample = Folder::of(60, 44).sample("runsc", 1, 1);
    sample.reading.steps[1].guest_seconds = 75.0;
    run.sessions[1].retries =
        vec![Retry { timeout: Some(120.0), memory: None, finished: true, sample }];

    let killed = &mut run.sessions[3];
    for sample in killed.samples.iter_mut().filter(|sample| sample.arm == "runsc") {
        let cause = "step session-4#2 ran out of memory";
        sample.reading.outcome = Outcome::Failed(Failure::new(FailureKind::OutOfMemory, cause));
    }
    let sample = killed.samples[1].clone();
    killed.retries = vec![Retry { timeout: None, memory: Some(8 << 30), finished: false, sample }];
    run
}

fn runsc(run: &Run) -> ArmAnswer {
    analyse(run).fleet.unwrap().arms.remove(0)
}

fn effect_of(arm: &ArmAnswer, kind: DoubtKind) -> Option<Effect> {
    arm.standing.doubts().iter().find(|doubt| doubt.kind == kind).map(|doubt| doubt.effect)
}
