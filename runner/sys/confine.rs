//! The calls by which a program confines itself.

use std::ffi::{CStr, c_int, c_long, c_ulong};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, ptr};

use super::{checked, checked_long, ffi, new_file};

pub const CLONE_NEWNS: c_int = 0x2_0000;
pub const CLONE_NEWUSER: c_int = 0x1000_0000;
pub const CLONE_NEWNET: c_int = 0x4000_0000;
pub const MS_BIND: c_ulong = 0x1000;
pub const MS_REC: c_ulong = 0x4000;
pub const MS_SLAVE: c_ulong = 0x8_0000;

const SYS_OPENAT2: c_long = 437;
const SYS_LANDLOCK_CREATE_RULESET: c_long = 444;
const SYS_LANDLOCK_RESTRICT_SELF: c_long = 446;
const RESOLVE_BENEATH: u64 = 8;
const LANDLOCK_ACCESS_FS_READ_FILE: u64 = 4;
const PR_SET_NO_NEW_PRIVS: c_int = 38;
const PR_SET_SECCOMP: c_int = 22;
const SECCOMP_MODE_FILTER: usize = 2;
const UNUSED: usize = 0;

/// `struct sock_filter`.
#[repr(C)]
pub struct Instruction {
    pub code: u16,
    pub jumps: [u8; 2],
    pub operand: u32,
}

/// `struct sock_fprog`.
#[repr(C)]
struct Filter {
    length: u16,
    instructions: *const Instruction,
}

/// With `openat2`, which refuses a path that leaves the folder.
pub fn open_beneath(folder: &File, path: &CStr) -> io::Result<File> {
    let folder = c_long::from(folder.as_raw_fd());
    let how = [0, 0, RESOLVE_BENEATH];
    // SAFETY: `how` has the layout and the size of `struct open_how`, and the descriptor is new.
    unsafe {
        new_file(ffi::syscall(SYS_OPENAT2, folder, path.as_ptr(), how.as_ptr(), size_of_val(&how)))
    }
}

/// Landlock rules under which no file can be read.
pub fn rules_against_reading() -> io::Result<File> {
    let handled = LANDLOCK_ACCESS_FS_READ_FILE;
    // SAFETY: the first form of `struct landlock_ruleset_attr` is this one number, and the
    // descriptor is new.
    unsafe {
        new_file(ffi::syscall(SYS_LANDLOCK_CREATE_RULESET, &handled, size_of::<u64>(), UNUSED))
    }
}

pub fn refuse_new_privileges() -> io::Result<()> {
    // SAFETY: the option takes four integers.
    checked(unsafe { ffi::prctl(PR_SET_NO_NEW_PRIVS, 1_usize, UNUSED, UNUSED, UNUSED) })?;
    Ok(())
}

/// A seccomp filter, for this process and all that it starts.
pub fn filter_calls(instructions: &[Instruction]) -> io::Result<()> {
    let length = instructions.len().try_into().map_err(io::Error::other)?;
    let filter = Filter { length, instructions: instructions.as_ptr() };
    // SAFETY: the kernel copies the filter, which points to as many instructions as it says.
    checked(unsafe { ffi::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, UNUSED, UNUSED) })?;
    Ok(())
}

pub fn submit_to(rules: &File) -> io::Result<()> {
    let rules = c_long::from(rules.as_raw_fd());
    // SAFETY: it takes two integers.
    checked_long(unsafe { ffi::syscall(SYS_LANDLOCK_RESTRICT_SELF, rules, UNUSED) })?;
    Ok(())
}

pub fn unshare(namespaces: c_int) -> io::Result<()> {
    checked(ffi::unshare(namespaces))?;
    Ok(())
}

/// `source` is the kind of file system too, where one is needed.
pub fn mount(source: &CStr, target: &CStr, flags: c_ulong) -> io::Result<()> {
    let source = source.as_ptr();
    // SAFETY: all three are C strings, and the data may be null.
    checked(unsafe { ffi::mount(source, target.as_ptr(), source, flags, ptr::null()) })?;
    Ok(())
}

pub fn pivot_root(new: &CStr, place_for_old: &CStr) -> io::Result<()> {
    // SAFETY: both are C strings.
    checked(unsafe { ffi::pivot_root(new.as_ptr(), place_for_old.as_ptr()) })?;
    Ok(())
}
