//! Looking up hosts and users in a static program.
#![allow(unsafe_code)]

/// A static glibc would load the modules that the machine's `nsswitch.conf` names, which belong to
/// another glibc and can crash it. Call this before any thread starts.
pub(crate) fn keep_to_built_in_sources() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        use std::ffi::{c_char, c_int};

        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        for (database, sources) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
            // SAFETY: both are C strings that last for ever, and no look-up is under way.
            unsafe { __nss_configure_lookup(database.as_ptr(), sources.as_ptr()) };
        }
    }
}
