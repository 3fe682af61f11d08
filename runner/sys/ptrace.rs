//! Requests about a traced thread, of the kinds that gVisor has too.

use std::ffi::{c_int, c_void};
use std::{io, ptr};

use super::checked_long;
use super::ffi::{self, Iovec};

const PEEKDATA: c_int = 2;
const POKEDATA: c_int = 5;
const SINGLESTEP: c_int = 9;
const ATTACH: c_int = 16;
const SYSCALL: c_int = 24;
const GETEVENTMSG: c_int = 0x4201;
const GETREGSET: c_int = 0x4204;
const SEIZE: c_int = 0x4206;
const INTERRUPT: c_int = 0x4207;
const LISTEN: c_int = 0x4208;
/// `TRACESYSGOOD`, and the events of fork, vfork, clone, exec and exit.
const OPTIONS: usize = 0x5f;
const TRACE_SECCOMP: usize = 0x80;
const GENERAL_REGISTERS: usize = 1;

/// A thread that is traced. It may be killed at any moment, so a request about it can always fail.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Tracee(pub i32);

impl Tracee {
    /// Stops it, as a debugger does.
    pub fn attach(self) -> io::Result<()> {
        self.request(ATTACH, 0, 0)
    }

    /// Stops it, and from now on follows all that it starts.
    pub fn seize(self, hears_seccomp: bool) -> io::Result<()> {
        self.request(SEIZE, 0, if hears_seccomp { OPTIONS | TRACE_SECCOMP } else { OPTIONS })?;
        self.request(INTERRUPT, 0, 0)
    }

    /// Lets it run up to the next start or end of a call, and gives it a signal unless that is 0.
    pub fn run_to_call(self, signal: c_int) -> io::Result<()> {
        self.request(SYSCALL, 0, signal.unsigned_abs() as usize)
    }

    pub fn run_one_instruction(self) -> io::Result<()> {
        self.request(SINGLESTEP, 0, 0)
    }

    /// Leaves it stopped until it gets SIGCONT.
    pub fn stay_suspended(self) -> io::Result<()> {
        self.request(LISTEN, 0, 0)
    }

    /// Fills `words` from the start, and tells how many it filled.
    pub fn read_registers(self, words: &mut [u64]) -> io::Result<usize> {
        let start = words.as_mut_ptr().expose_provenance();
        let mut room = Iovec { start, length: size_of_val(words) };
        self.request(GETREGSET, GENERAL_REGISTERS, ptr::from_mut(&mut room).expose_provenance())?;
        Ok(room.length / size_of::<u64>())
    }

    /// The thread that its last event is about.
    pub fn other_party(self) -> Option<Self> {
        self.event_message()?.try_into().ok().map(Self)
    }

    pub fn event_message(self) -> Option<usize> {
        let mut message = 0_usize;
        self.request(GETEVENTMSG, 0, ptr::from_mut(&mut message).expose_provenance()).ok()?;
        Some(message)
    }

    /// Docker's seccomp profile may refuse `process_vm_readv`, which would be quicker. A word that
    /// is all ones cannot be told from a failure.
    pub fn read_word(self, address: u64) -> Option<u64> {
        let address = usize::try_from(address).ok()?;
        // SAFETY: the C library gives the word as the result, and writes to nothing of ours.
        let word = unsafe { ffi::ptrace(PEEKDATA, self.0, address, ptr::null_mut::<c_void>()) };
        (word != -1).then_some(word as u64)
    }

    pub fn write_word(self, address: usize, word: usize) -> io::Result<()> {
        self.request(POKEDATA, address, word)
    }

    fn request(self, request: c_int, address: usize, data: usize) -> io::Result<()> {
        let data = ptr::with_exposed_provenance_mut::<c_void>(data);
        // SAFETY: where a request writes through `data`, the caller gives it room of the right size.
        checked_long(unsafe { ffi::ptrace(request, self.0, address, data) })?;
        Ok(())
    }
}

/// Fills `bytes` from the memory of another process, which need not be traced.
pub fn process_vm_readv(pid: i32, address: usize, bytes: &mut [u8]) -> io::Result<usize> {
    let local = Iovec { start: bytes.as_mut_ptr().expose_provenance(), length: bytes.len() };
    let remote = Iovec { start: address, length: bytes.len() };
    // SAFETY: the local range is all of `bytes`.
    checked_long(unsafe { ffi::process_vm_readv(pid, &local, 1, &remote, 1, 0) })
}
