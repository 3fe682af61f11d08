//! The `bench` program. All that it does is in the library, starting at `cli`.

use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    sandbox_bench::base::lookups::use_no_modules();
    sandbox_bench::cli::main()
}
