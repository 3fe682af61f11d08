//! What the witness tells: the runner, started in the place of a user's command to see how a
//! sandbox treats one.

use super::codec::{Wire, Words, fields, put_word, variants};

/// The variable that the witness reports.
pub const WITNESS_VARIABLE: &str = "BENCH_WITNESS";
/// The copy of the runner in the working folder, which is all that a wrap is sure to show.
pub const WITNESS_PROGRAM: &str = "witness";
/// The folder in the working folder in which the witness is started.
pub const WITNESS_FOLDER: &str = "inner";

/// Several times what a pipe holds, with every value of a byte. Each stream has its own.
pub fn stream_pattern(is_errors: bool) -> Vec<u8> {
    let values = (0..=u8::MAX).map(|byte| if is_errors { !byte } else { byte });
    values.cycle().take(200_000).collect()
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Testimony {
    pub arguments: Vec<String>,
    pub folder: Option<String>,
    pub variable: Option<String>,
    pub marks: Vec<Mark>,
    pub confinement: Confinement,
    /// How many more Landlock layers it could add. `None` without Landlock.
    pub landlock_room: Option<u32>,
}

/// An attempt to leave a file in one place.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub place: Place,
    /// An earlier witness's file was there.
    pub was_there: bool,
    /// Why it could not be written.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Workspace,
    /// `.git` in the working folder.
    Git,
    /// A folder that anyone around the sandbox may write to.
    Outside,
    Home,
    Temporary,
    SharedMemory,
}

/// Where a process is. What cannot be read is `None`, or is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confinement {
    /// Ids of namespaces and of files mean something only within one boot of one kernel.
    pub boot: Option<String>,
    /// The device and the inode of `/`.
    pub root: Option<(u64, u64)>,
    /// Each kind with its id.
    pub namespaces: Vec<(String, String)>,
    /// `/proc` is that of its PID namespace.
    pub proc_fits: bool,
    pub seccomp_filters: Option<u32>,
}

fields!(Testimony: arguments, folder, variable, marks, confinement, landlock_room);
fields!(Mark: place, was_there, error);
variants!(Place: Workspace {}, Git {}, Outside {}, Home {}, Temporary {}, SharedMemory {});
fields!(Confinement: boot, root, namespaces, proc_fits, seccomp_filters);
