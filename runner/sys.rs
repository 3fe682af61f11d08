//! The few system calls that `std` lacks. The numbers hold on x86-64, Arm and RISC-V.

use std::ffi::{CStr, c_int, c_long, c_void};
use std::ptr;
use std::time::Duration;

pub const SIGUSR1: c_int = 10;
const SIG_BLOCK: c_int = 0;

/// `sigset_t` and `cpu_set_t`: 1,024 bits.
type Bits = [u64; 16];

#[repr(C)]
struct Timespec(c_long, c_long);

impl From<Duration> for Timespec {
    fn from(duration: Duration) -> Self {
        let seconds = duration.as_secs().try_into().unwrap_or(c_long::MAX);
        Self(seconds, duration.subsec_nanos().into())
    }
}

unsafe extern "C" {
    fn uname(fields: *mut [[u8; 65]; 6]) -> c_int;
    fn sched_getaffinity(pid: c_int, size: usize, set: *mut Bits) -> c_int;
    fn sigprocmask(how: c_int, set: *const Bits, old: *mut Bits) -> c_int;
    fn sigtimedwait(set: *const Bits, info: *mut c_void, limit: *const Timespec) -> c_int;
}

/// The kernel's release and version.
pub fn kernel() -> Option<String> {
    let mut fields = [[0; 65]; 6];
    // SAFETY: `fields` has the layout of `struct utsname`.
    (unsafe { uname(&mut fields) } == 0).then_some(())?;
    let field = |index: usize| CStr::from_bytes_until_nul(&fields[index]).ok()?.to_str().ok();
    Some(format!("{} {}", field(2)?, field(3)?))
}

/// What `nproc` prints. `std`'s count would follow the cgroup's quota too.
pub fn usable_cpus() -> Option<u32> {
    let mut set = Bits::default();
    // SAFETY: the size is that of `set`.
    let read = unsafe { sched_getaffinity(0, size_of::<Bits>(), &mut set) } == 0;
    read.then(|| set.iter().map(|word| word.count_ones()).sum())
}

/// A signal that stays pending until it is waited for.
pub struct Signal(Bits);

impl Signal {
    pub fn block(number: c_int) -> Self {
        let mut set = Bits::default();
        set[0] = 1 << (number - 1);
        // SAFETY: `set` has the layout of `sigset_t`, and the old mask may be null.
        unsafe { sigprocmask(SIG_BLOCK, &set, ptr::null_mut()) };
        Self(set)
    }

    /// Whether it came. May return early.
    pub fn wait(&self, limit: Duration) -> bool {
        // SAFETY: both references outlive the call, and the details may be null.
        unsafe { sigtimedwait(&self.0, ptr::null_mut(), &Timespec::from(limit)) > 0 }
    }
}
