//! Whom an image runs as. Copied files must be theirs, or they cannot write and git refuses them.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use super::watch;
use crate::runner;
use crate::store::{Failure, FailureKind};
use crate::workload::Context;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Owner {
    pub uid: u64,
    pub gid: u64,
}

/// Room for the answer, or for the runtime's reason why there is none.
const ANSWER_SIZE: usize = 4096;

/// By image id, which fixes the answer.
static KNOWN: Mutex<BTreeMap<String, Owner>> = Mutex::new(BTreeMap::new());

/// `USER` may be a name that only the image's own files resolve, so a container is asked, once.
pub(super) fn of_image(context: &Context) -> Result<Owner> {
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(owner) = known.get(context.image) {
        return Ok(*owner);
    }
    let container = context.create(&context.spec(runner::command(&["owner"])))?;
    let mut output = context.engine.attach(&container.id)?;
    context.engine.start(&container.id)?;
    let limit = context.protocol.schedule.engine_timeout;
    let printed = watch::read(output.as_mut(), limit, ANSWER_SIZE)?;
    container.remove()?;
    let owner = parse(&printed).ok_or_else(|| {
        Failure::new(FailureKind::Runtime, "the runner did not start").with_output(printed)
    })?;
    known.insert(context.image.to_owned(), owner);
    Ok(owner)
}

fn parse(text: &str) -> Option<Owner> {
    let (uid, gid) = text.split_once("owner=")?.1.split_once('\n')?.0.split_once(':')?;
    Some(Owner { uid: uid.parse().ok()?, gid: gid.parse().ok()? })
}
