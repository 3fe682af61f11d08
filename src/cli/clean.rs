//! `bench clean`.

use anyhow::{Result, ensure};

use super::engine::{EngineArg, default_deadline, sweep_sessions};
use super::output;
use crate::backend::docker::{Choice, Docker, DockerSession, images};
use crate::backend::{State, unfinished};
use crate::base::text::count;
use crate::base::{caller, interrupt};
use crate::host;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    engine: EngineArg,
    /// Remove only containers and volumes
    #[arg(long)]
    keep_images: bool,
}

/// `--engine auto` cleans both engines.
pub fn run(args: Args) -> Result<()> {
    let state = State::open()?;
    let deadline = default_deadline()?;
    let _lock = state.lock("clean")?;
    interrupt::catch()?;
    let mut keep = Vec::new();
    let unfinished = unfinished::all(&state)?;
    if unfinished.is_empty() && state.checkouts().exists() {
        fs_err::remove_dir_all(state.checkouts())?;
        output::note("Removed the copies of checkouts.");
    }
    for (folder, manifest) in unfinished {
        output::note(&format!("Keeping the images of the unfinished run in {}.", folder.display()));
        keep.extend(manifest.images.into_values());
    }

    let swept = sweep_sessions(&state, deadline, !args.keep_images)?;
    if swept.sandboxes + swept.images > 0 {
        output::result(removed("Sandboxes from files", swept.sandboxes, swept.images), None)?;
    }

    let asked = args.engine.engine;
    let private = asked == Choice::Private
        || asked == Choice::Auto && caller::is_root() && DockerSession::has_private_data(&state);
    let clean = |choice, name: &str| {
        let session = DockerSession::open(choice, &[], &state, deadline)?;
        let images = if args.keep_images { 0 } else { images::remove(&session.docker, &keep)? };
        output::result(removed(name, session.swept, images), None)
    };
    // The user's engine comes first, because opening the private one sweeps it without a count.
    let mut system = Ok(());
    if asked != Choice::Private {
        match private.then(|| Docker::system(&state, deadline)) {
            Some(Err(error)) => output::warn(&format!("{error:#}")),
            _ => system = clean(Choice::System, "Your Docker engine"),
        }
    }
    if private {
        clean(Choice::Private, "The private engine")?;
    }
    host::remove_cgroups(&state.owner);
    ensure!(swept.warnings.is_empty(), "not every sandbox on another machine was removed");
    system
}

fn removed(name: &str, leftovers: usize, images: usize) -> String {
    format!("{name}: removed {} and {}.\n", count(leftovers, "leftover"), count(images, "image"))
}
