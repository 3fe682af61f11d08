use std::process::ExitCode;

fn main() -> ExitCode {
    sandbox_bench::cli::main()
}
