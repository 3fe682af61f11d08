//! What runs in a block: a module per kind of workload.

mod context;
mod lines;
mod watch;

use anyhow::Context as _;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use context::Context;

use crate::model::{Fault, Reading};
use crate::protocol::Kind;

/// Each module's `take` gives one reading, or several.
macro_rules! dispatch {
    ($($name:literal $module:ident::$kind:ident,)+) => {
        $(pub mod $module;)+

        fn take_by_kind(context: &Context) -> Result<Vec<Reading>, Fault> {
            match &context.workload.kind {
                $(Kind::$kind(settings) => $module::take(context, settings).map(Into::into),)+
            }
        }
    };
}
crate::protocol::kinds::with_kinds!(dispatch);

impl From<Reading> for Vec<Reading> {
    fn from(reading: Reading) -> Self {
        vec![reading]
    }
}

/// Runs one block. An error is a fault of the host; a fault of the arm is a failed reading.
pub fn take(context: &Context) -> Result<Vec<Reading>, Fault> {
    // A block can hold two pipes for every sandbox, or an archive for every trace.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })
        .context("cannot raise the limit on open files")?;

    let mut readings = match take_by_kind(context) {
        Ok(readings) => readings,
        Err(fault) => vec![Reading::failed(fault.of_arm()?)],
    };
    for reading in &mut readings {
        reading.labels.extend(context.labels.clone());
    }
    Ok(readings)
}
