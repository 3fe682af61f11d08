//! The counting pass of `--explain`: traces the runner and all that it starts. Before each event of
//! the traced runner, it sends `Counts` of what was done since the event before.

mod call_names;
mod classify;
mod first_argument;
mod proc_files;
mod recent;
mod stop;
mod tally;
mod thread;
mod timer;
mod tracer;

use std::io;

use self::stop::Stop;
use self::tracer::Tracer;
use crate::events;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Only which calls work and which fail, which is quicker.
    Results,
    Steps,
    /// Steps that get a new container each when they are timed, and so find no path cached.
    SeparateSteps,
    Probes,
}

impl Mode {
    pub fn of_steps(name: &str) -> Option<Self> {
        match name {
            "results" => Some(Self::Results),
            "steps" => Some(Self::Steps),
            "separate-steps" => Some(Self::SeparateSteps),
            _ => None,
        }
    }
}

/// Runs `work` in a traced child.
pub fn run(mode: Mode, workdir: &str, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let needs_filter = mode != Mode::Results && first_argument::is_hidden()?;
    let Some(runner) = stop::fork_traced(needs_filter)? else {
        if needs_filter {
            first_argument::show()?;
        }
        events::mark_for_tracer();
        return work();
    };
    events::hide()?;
    let mut tracer = Tracer::new(mode, runner, workdir);
    loop {
        match stop::next()? {
            (tracee, Stop::Gone { succeeded: true }) if tracee == runner => return Ok(()),
            (tracee, Stop::Gone { .. }) if tracee == runner => {
                return Err(io::Error::other("the traced runner ended early"));
            }
            (tracee, stop) => tracer.handle(tracee, stop)?,
        }
    }
}
