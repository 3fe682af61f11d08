//! Forks, runs `bash -c true` and waits, N times. `per_step.rs` compiles it for the sandbox.

use std::ffi::{c_char, c_int};
use std::ptr;

unsafe extern "C" {
    fn fork() -> c_int;
    fn execv(program: *const c_char, args: *const *const c_char) -> c_int;
    fn waitpid(pid: c_int, status: *mut c_int, flags: c_int) -> c_int;
    fn _exit(code: c_int) -> !;
}

fn main() {
    let count: u32 = std::env::args().nth(1).and_then(|count| count.parse().ok()).expect("a count");
    let args = [c"/bin/bash".as_ptr(), c"-c".as_ptr(), c"true".as_ptr(), ptr::null()];
    for _ in 0..count {
        let mut status = -1;
        // SAFETY: there is one thread, and `args` is a list of C strings that ends in null.
        unsafe {
            match fork() {
                0 => _exit(execv(args[0], args.as_ptr())),
                pid => waitpid(pid, &mut status, 0),
            };
        }
        assert_eq!(status, 0);
    }
}
