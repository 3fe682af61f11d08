//! A call's first argument, where a tracer cannot read it.
//!
//! On Arm, one register holds that argument and then the result, and gVisor presets the result
//! before it stops for a tracer. A seccomp filter still sees the argument, and can hand its lowest
//! 16 bits to the tracer. They hold a descriptor or the flags of `clone`. Of a pointer they leave an
//! address that is never mapped, so such a call counts as one of no known kind.

use std::io;

use super::stop::{self, NO_RESULT_YET, RESULT_REPLACES_ARGUMENT, Stop};
use crate::sys::confine::{self, Instruction};

const LOAD_WORD: u16 = 0x20;
const AND: u16 = 0x54;
const OR: u16 = 0x44;
const RETURN_IT: u16 = 0x16;
/// Of the argument's lower half, in `struct seccomp_data`.
const PLACE: u32 = 16;
const SECCOMP_RET_TRACE: u32 = 0x7ff0_0000;
const AT_FDCWD: i16 = -100;

/// Tries it with a child that only exits.
pub fn is_hidden() -> io::Result<bool> {
    if !RESULT_REPLACES_ARGUMENT {
        return Ok(false);
    }
    let Some(child) = stop::fork_traced(false)? else { std::process::exit(0) };
    let mut is_hidden = false;
    loop {
        let (tracee, stop) = stop::next()?;
        match stop {
            Stop::Gone { .. } if tracee == child => return Ok(is_hidden),
            Stop::Call => {
                is_hidden |= tracee.registers().is_some_and(|it| it.result == NO_RESULT_YET);
            }
            _ => {}
        }
        tracee.resume(&stop);
    }
}

/// From now on, each call of this process and its children begins with `Stop::Filtered`.
pub fn show() -> io::Result<()> {
    let program = [(LOAD_WORD, PLACE), (AND, 0xffff), (OR, SECCOMP_RET_TRACE), (RETURN_IT, 0)];
    confine::refuse_new_privileges()?;
    confine::filter_calls(&program.map(|(code, operand)| Instruction {
        code,
        jumps: [0; 2],
        operand,
    }))
}

/// The argument, from what the filter has handed over.
pub fn restore(bits: u16) -> u64 {
    if bits.cast_signed() == AT_FDCWD { i64::from(AT_FDCWD).cast_unsigned() } else { bits.into() }
}
