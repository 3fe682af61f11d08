//! Following processes with ptrace: why one has stopped, and what can then be read of it.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;

use crate::sys::process::{self, ANY_CHILD, Forked, WALL};
use crate::sys::ptrace::Tracee;
use crate::sys::signal::{self, SIGTRAP};

const PATH_MAX: usize = 4096;
const AT_A_CALL: i32 = SIGTRAP | 0x80;
const NO_EVENT: i32 = 0;
const EVENT_FORK: i32 = 1;
const EVENT_VFORK: i32 = 2;
const EVENT_CLONE: i32 = 3;
const EVENT_EXEC: i32 = 4;
const EVENT_EXIT: i32 = 6;
const EVENT_SECCOMP: i32 = 7;
pub const CLONE_VM: u64 = 0x100;
pub const CLONE_VFORK: u64 = 0x4000;
/// `-ENOSYS`, which gVisor, and Linux on x86-64, give each call as its result before it starts.
pub const NO_RESULT_YET: i64 = -38;
/// SIGSTOP, SIGTSTP, SIGTTIN and SIGTTOU.
const STOPPING_SIGNALS: std::ops::RangeInclusive<i32> = 19..=22;

/// Where the kernel's list of registers has each of `Registers`.
struct Layout {
    number: usize,
    args: [usize; 6],
    result: usize,
    instruction: usize,
    length: usize,
}

const LAYOUT: Layout = if cfg!(target_arch = "x86_64") {
    Layout { number: 15, args: [14, 13, 12, 7, 9, 8], result: 10, instruction: 16, length: 27 }
} else {
    Layout { number: 8, args: [0, 1, 2, 3, 4, 5], result: 0, instruction: 32, length: 34 }
};

/// On Arm, one register holds a call's first argument and then its result.
pub const RESULT_REPLACES_ARGUMENT: bool = LAYOUT.result == LAYOUT.args[0];

pub enum Stop {
    /// At the start of a call or at its end.
    Call,
    /// Just before the start of a call, with what a seccomp filter says of it.
    Filtered(u16),
    /// It has started a process or a thread.
    Started {
        child: Tracee,
        /// The flags of `clone` that such an event nearly always has.
        usual_flags: u64,
    },
    /// Its exec has worked. If it was not its process's first thread, it had this id until now.
    Executed(Tracee),
    Exiting,
    Gone {
        succeeded: bool,
    },
    Signal(i32),
    /// By SIGSTOP or its like, until SIGCONT.
    Suspended,
    Other,
}

#[derive(Clone, Copy)]
pub struct Registers {
    pub number: u64,
    pub args: [u64; 6],
    /// At the end of a call.
    pub result: i64,
    pub instruction: u64,
}

/// Forks. The parent gets its traced child, and the child `None`, once it is traced.
pub fn fork_traced(hears_seccomp: bool) -> io::Result<Option<Tracee>> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        return Err(io::Error::other("calls can be counted only on x86-64 and 64-bit Arm"));
    }
    let (mut gate, opener) = io::pipe()?;
    let Forked::Parent { child } = process::fork()? else {
        drop(opener);
        gate.read_to_end(&mut Vec::new())?;
        return Ok(None);
    };
    if let Err(error) = Tracee(child).seize(hears_seccomp) {
        signal::kill_group(child);
        return Err(crate::about("the sandbox refuses ptrace", &error));
    }
    Ok(Some(Tracee(child)))
}

pub fn next() -> io::Result<(Tracee, Stop)> {
    let changed = process::wait(ANY_CHILD, WALL)?;
    let (id, status) = changed.ok_or_else(|| io::Error::other("waitpid gave no process"))?;
    let tracee = Tracee(id);
    let Some(signal) = status.stopped_signal() else {
        return Ok((tracee, Stop::Gone { succeeded: status.success() }));
    };
    let started = |usual_flags| {
        tracee.other_party().map_or(Stop::Other, |child| Stop::Started { child, usual_flags })
    };
    let stop = match status.into_raw() >> 16 {
        NO_EVENT if signal == AT_A_CALL => Stop::Call,
        NO_EVENT => Stop::Signal(signal),
        EVENT_FORK => started(0),
        EVENT_VFORK => started(CLONE_VM | CLONE_VFORK),
        EVENT_CLONE => started(CLONE_VM),
        EVENT_SECCOMP => {
            let data = tracee.event_message().and_then(|data| data.try_into().ok());
            data.map_or(Stop::Other, Stop::Filtered)
        }
        EVENT_EXEC => Stop::Executed(tracee.other_party().unwrap_or(tracee)),
        EVENT_EXIT => Stop::Exiting,
        _ if STOPPING_SIGNALS.contains(&signal) => Stop::Suspended,
        _ => Stop::Other,
    };
    Ok((tracee, stop))
}

impl Tracee {
    /// Lets it go on as it would have without a tracer.
    pub fn resume(self, from: &Stop) {
        // If it has been killed, its end is the next thing that we hear.
        let _ = match from {
            Stop::Gone { .. } => Ok(()),
            Stop::Suspended => self.stay_suspended(),
            Stop::Signal(signal) => self.run_to_call(*signal),
            _ => self.run_to_call(0),
        };
    }

    /// `None` for a 32-bit program too, whose calls have other numbers.
    pub fn registers(self) -> Option<Registers> {
        let mut words = [0; LAYOUT.length];
        let length = self.read_registers(&mut words).ok()?;
        (length == LAYOUT.length).then(|| Registers {
            number: words[LAYOUT.number],
            args: LAYOUT.args.map(|index| words[index]),
            result: words[LAYOUT.result].cast_signed(),
            instruction: words[LAYOUT.instruction],
        })
    }

    /// A C string. Only aligned words are read, since the page after its end may not exist.
    pub fn read_text(self, address: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        let mut skipped = (address % 8) as usize;
        for word in (address - address % 8..).step_by(8).take(PATH_MAX / 8) {
            for byte in &self.read_word(word)?.to_ne_bytes()[skipped..] {
                if *byte == 0 {
                    return Some(text);
                }
                text.push(*byte);
            }
            skipped = 0;
        }
        None
    }
}
