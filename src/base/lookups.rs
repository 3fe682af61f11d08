//! Keeps a static glibc from loading the host's NSS modules.
//!
//! To look up a host or a user, even a static glibc loads the modules that `/etc/nsswitch.conf`
//! names, and with them the host's own glibc. Unless that is the release it was built with, the
//! program may crash. From 2.34 on, `files` and `dns` are part of the library and need no module.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// Call it before any thread starts.
pub fn use_no_modules() {
    for (database, services) in
        [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")]
    {
        // SAFETY: both are C strings, which it only reads. It fails only for an unknown database.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
