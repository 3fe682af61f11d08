//! Our time for a wrapped command against hyperfine's for the same prefix, in the same sandbox.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use sandbox_bench::backend::docker::{Choice, DockerSession};
use sandbox_bench::backend::{Backend, State};
use sandbox_bench::base::order::median;
use sandbox_bench::measure::{Observer, Testbed, choose_arms};
use sandbox_bench::protocol::Source;
use sandbox_bench::protocol::sandbox::{SandboxFile, Values};
use sandbox_bench::runner::wire::TOOLS;

use crate::{Subject, interleave, print_ratio, steps_workload};

const COMMANDS: u32 = 100;
const WORKDIR: &str = "/work";

/// A wrap that adds nothing but its tools, for the sandbox in which hyperfine runs.
const WITH_HYPERFINE: &str = "shape = 'wrap'\nprefix = ['env']\n\
                              tools = ['bwrap', 'hyperfine']\nneeds = ['user-namespaces']\n";

/// Writes that wrap's file into `root`, and gives the two workloads.
pub fn workloads(root: &Path) -> Result<String> {
    fs_err::write(root.join("hyperfine.toml"), WITH_HYPERFINE)?;
    let file = SandboxFile::built_in("bubblewrap")?;
    let values = Values::default().with("tools", format!("{TOOLS}/bin")).with("workspace", WORKDIR);
    let prefix = values.expand(&file.wrap().context("no wrap")?.prefix).join(" ");
    let loader = format!("{TOOLS}/.bwrap/loader --library-path {TOOLS}/.bwrap");
    let hyperfine = format!(
        "{TOOLS}/bin/hyperfine --shell none --style none --runs {COMMANDS} --command-name it \
         --export-csv times \"{loader} {prefix} /bin/bash -c -- true\" 2>/dev/null; cat times"
    );
    Ok(steps_workload("wrapped", "true", COMMANDS) + &steps_workload("hyperfine", &hyperfine, 1))
}

pub fn compare(source: &Source, pairs: u32) -> Result<()> {
    let state = State::open()?;
    let _lock = state.lock("the overhead benchmark")?;
    let mut protocol = source.protocol.clone();
    for recipe in protocol.images.values_mut().filter_map(|image| image.recipe.as_mut()) {
        *recipe = source.root.join(&recipe);
    }
    let own_file = source.root.join("hyperfine.toml").display().to_string();
    let names = protocol.add_sandboxes(&["bubblewrap".into(), own_file])?;
    let (arms, _) = choose_arms(&protocol, &source.root, &names)?;
    let deadline = protocol.schedule.engine_timeout;
    let session = Arc::new(DockerSession::open(Choice::Private, &arms, &state, deadline)?);
    let minimal = &protocol.images["minimal"];
    let image =
        &session.prepare_image("minimal", minimal, &source.root, &|line| eprintln!("{line}"))?;
    let testbed = Testbed::probe(session.clone(), &protocol, &arms, "overhead", &Quiet)?;
    if let Some(arm) = testbed.not_measured.first() {
        bail!("{arm}");
    }

    let take = |arm: &str, workload: &str| {
        let rig = testbed.rig(arm, &protocol);
        let facts = testbed.arms.iter().find(|facts| facts.name == arm).context("no such arm")?;
        let subject = Subject {
            backend: &*rig.backend,
            settings: &rig.settings,
            docker: &session.docker,
            source,
            image,
            cpu: &*rig.cpu,
            arm: facts.clone(),
        };
        anyhow::Ok(subject.take(workload)?.steps)
    };
    let ours = || {
        let steps = take("bubblewrap", "wrapped")?;
        median(steps.iter().map(|step| step.guest_seconds)).context("no steps")
    };
    let hyperfines = || {
        let printed = take("hyperfine", "hyperfine")?.remove(0).output;
        // The name, the mean, the deviation and the median.
        let median = printed.lines().last().and_then(|row| row.split(',').nth(3)?.parse().ok());
        median.with_context(|| format!("hyperfine gave no times: {printed}"))
    };
    let taken = interleave(pairs, ours, hyperfines)?;
    print_ratio("bubblewrap: a command / hyperfine's time for it", taken, 0.95..=1.05)
}

struct Quiet;

impl Observer for Quiet {
    fn note(&self, _: &str) {}

    fn warn(&self, message: &str) {
        eprintln!("{message}");
    }
}
