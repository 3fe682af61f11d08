//! Every result that the runner gives, whichever of its commands runs.

use std::time::Duration;

use super::codec::{Wire, Words, fields, put_word, variants};
use super::{Counts, Done, Testimony};

/// A job's events come in this order: `Ready`, set-up, `Begin`, steps, `Finish`, checks, `End`.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The command is under way: a job has started, a server listens, or a client has reached it.
    Ready,
    /// What is timed begins: a job's steps, or a probe.
    Begin,
    /// A task of a job has ended.
    Done(Done),
    /// A job's last step has ended.
    Finish,
    /// In place of `End`: the guest's kernel has killed a process of the container for memory.
    Exhausted,
    /// Of a job, of the checks or of the probes.
    End,

    /// From the tracer, before each event of the runner that it traces.
    Counts(Counts),
    Probed {
        operation: String,
        elapsed: Duration,
    },
    ProbeFailed {
        operation: String,
        error: String,
    },

    CheckBegins(String),
    CheckEnds {
        name: String,
        verdict: Verdict,
    },

    Owner(Owner),
    Guest(Guest),

    Witnessed(Testimony),
    /// Whether a process that a witness left behind still runs.
    Alive(bool),

    /// The memory that was asked for is filled.
    Held,
    Freed,
    /// The counter has written to every page, for the `count`th time.
    Touched {
        count: u64,
        elapsed: Duration,
    },

    Tested(NetworkTest, Tested),
    /// Whether another pod has answered.
    Reached(bool),
}

/// How a check of compatibility came out.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Works,
    /// With the error that was seen.
    Fails(String),
    /// With the reason.
    Unchecked(String),
}

/// Whom an image runs as, and which shell it has.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
    pub shell: Option<String>,
    /// A shell was asked for by name, and the image has it.
    pub has_wanted_shell: bool,
}

/// What a sandbox sees of its machine. What cannot be read is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guest {
    pub kernel: Option<String>,
    pub usable_cpus: Option<u32>,
    pub memory_bytes: Option<u64>,
    /// Those that are in use, without the loopback.
    pub interfaces: Option<u32>,
    pub has_seccomp: Option<bool>,
}

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NetworkTest {
    Send,
    Receive,
    RoundTrip,
    Connect,
    LookUp,
    Fetch,
}

impl NetworkTest {
    pub fn name(self) -> &'static str {
        match self {
            Self::Send => "send",
            Self::Receive => "receive",
            Self::RoundTrip => "round-trip",
            Self::Connect => "connect",
            Self::LookUp => "look-up",
            Self::Fetch => "fetch",
        }
    }
}

/// The result of a network test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tested {
    /// The bytes of a stream, or else how often the thing was done.
    pub amount: u64,
    /// For all of it. For round trips and look-ups it is the median of one.
    pub elapsed: Duration,
}

variants!(Event:
    Ready {},
    Begin {},
    Done { 0: done },
    Finish {},
    Exhausted {},
    End {},
    Counts { 0: counts },
    Probed { operation: operation, elapsed: elapsed },
    ProbeFailed { operation: operation, error: error },
    CheckBegins { 0: name },
    CheckEnds { name: name, verdict: verdict },
    Owner { 0: owner },
    Guest { 0: guest },
    Witnessed { 0: testimony },
    Alive { 0: alive },
    Held {},
    Freed {},
    Touched { count: count, elapsed: elapsed },
    Tested { 0: test, 1: tested },
    Reached { 0: reached }
);
variants!(Verdict: Works {}, Fails { 0: detail }, Unchecked { 0: detail });
variants!(NetworkTest: Send {}, Receive {}, RoundTrip {}, Connect {}, LookUp {}, Fetch {});
fields!(Owner: uid, gid, shell, has_wanted_shell);
fields!(Guest: kernel, usable_cpus, memory_bytes, interfaces, has_seccomp);
fields!(Tested: amount, elapsed);
