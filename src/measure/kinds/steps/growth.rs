//! What one command costs among so many denied paths, or so many files.

use std::time::Duration;

use anyhow::Context as _;

use super::Pass;
use super::stage::Staged;
use super::variant::Variant;
use super::work::{Tolerance, Work};
use crate::base::order::median;
use crate::base::units::Unit;
use crate::measure::kinds::Context;
use crate::model::{Fault, Label, Metric, Reading};
use crate::protocol::{Grows, Growth, ShellStep, Steps, Storage, Way};
use crate::runner::wire::Denied;

/// No path in it has a dot, which some tools take for the end of a key.
const WORKDIR: &str = "/bench-growth";
const FILES_IN_A_FOLDER: u32 = 100;
/// Succeeds if the first denied file can be read all the same.
const READ_SECRET: &str = r#"read word <secrets/secret-1 && [ "$word" = secret ]"#;

pub fn take(context: &Context, growth: &Growth) -> Result<Reading, Fault> {
    let size = Label::Size.of(context.labels).and_then(|size| size.parse().ok());
    let work = work(context, growth, size.context("no size is named")?)?;
    let has_rules =
        context.protocol.arm(&context.arm.name).and_then(|arm| arm.wrap()).is_some_and(|wrap| {
            match growth.grows {
                Grows::DeniedPaths => !work.denied.paths.is_empty(),
                Grows::Files => !wrap.pattern_rule.is_empty(),
            }
        });
    let variant = Variant {
        storage: Storage::Volume,
        way: Way::OneContainer,
        trace: None,
        concurrency: None,
    };
    let Pass { tally, failure } = Pass::through(context, &[Staged::new(context, work, &variant)?])?;
    if let Some(failure) = failure {
        return Err(failure.into());
    }

    // The first pays for what a wrap sets up once.
    let [_, timed @ .., reading_secret] = &tally.steps[..] else {
        return Err(anyhow::anyhow!("the steps of a sample are missing").into());
    };
    let seconds = median(timed.iter().map(|step| step.guest_seconds)).context("no command ran")?;
    let cpu: Option<f64> = timed.iter().map(|step| step.cpu_seconds).sum();
    let cpu = tally.stepping.cpu.and(cpu.ok_or_else(|| "a command's CPU was not read".to_owned()));
    let mut reading = Reading::default();
    reading.set(Metric::GuestTime, Unit::Seconds.of(seconds));
    // A mean: the meter is too coarse for one command.
    reading.record(Metric::CpuTime, cpu.map(|cpu| Duration::from_secs_f64(cpu) / growth.repeats));
    if has_rules && reading_secret.exit_code == Some(0) {
        reading.notes.insert(Reading::DENIED.into(), "readable".into());
    }
    Ok(reading)
}

fn work(context: &Context, growth: &Growth, size: u32) -> anyhow::Result<Work> {
    let (secrets, files, denied) = match growth.grows {
        Grows::DeniedPaths => {
            let paths = (1..=size).map(|number| format!("{WORKDIR}/secrets/secret-{number}"));
            (size, 0, Denied { paths: paths.collect(), patterns: Vec::new() })
        }
        Grows::Files => {
            let patterns = vec![format!("{WORKDIR}/**/secret-*")];
            (1, size, Denied { paths: Vec::new(), patterns })
        }
    };
    let setup = format!(
        "set -e; mkdir secrets; n=0
         while [ $n -lt {secrets} ]; do n=$((n + 1)); echo secret >secrets/secret-$n; done; n=0
         while [ $n -lt {files} ]; do
             [ $((n % {FILES_IN_A_FOLDER})) != 0 ] || {{ folder=folder-$n; mkdir $folder; }}
             : >$folder/file-$n; n=$((n + 1))
         done"
    );
    let runs = (0..=growth.repeats).map(|_| growth.run.as_str()).chain([READ_SECRET]);
    let step = |(run, number): (&str, u32)| ShellStep { name: number.to_string(), run: run.into() };
    let steps = Steps {
        workdir: WORKDIR.into(),
        storage: Vec::new(),
        files: None,
        setup: vec![setup],
        steps: runs.zip(1..).map(step).collect(),
        check: Vec::new(),
        concurrency: Vec::new(),
    };
    let mut work = Work { denied, ..Work::of_steps(&steps, context.root)? };
    if let Some(last) = work.steps.last_mut() {
        last.tolerance = Tolerance::AnyExitCode;
    }
    Ok(work)
}
