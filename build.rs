//! Compiles `runner/` into the static program that `src/runner.rs` embeds.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    // All but the first are embedded by a macro, which cargo cannot see through.
    for folder in ["runner", "protocol", "workloads", "images"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut rustc = Command::new(env::var("RUSTC")?);
    // The source's path is relative, so the bytes do not depend on where the checkout is. They
    // are part of every image's hash.
    rustc.args(["runner/main.rs", "--crate-name=runner", "--edition=2024"]);
    rustc.args(["--target", &env::var("TARGET")?]);
    rustc.args(["-Copt-level=2", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.arg("-Ctarget-feature=+crt-static").arg("-o").arg(out.join("runner"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }

    let (stamp, inputs) = (out.join("runner.inputs"), fingerprint(&rustc)?);
    if fs::read_to_string(&stamp).is_ok_and(|built| built == inputs) {
        return Ok(());
    }
    if !rustc.status()?.success() {
        return Err("cannot build the runner. It is linked statically, which needs the C \
                    library's archive: libc6-dev on Debian, glibc-static on Fedora"
            .into());
    }
    Ok(fs::write(stamp, inputs)?)
}

/// Tells a change to the runner from a change to one of the embedded folders.
fn fingerprint(rustc: &Command) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    format!("{rustc:?}").hash(&mut hasher);
    let mut sources = fs::read_dir("runner")?.collect::<std::io::Result<Vec<_>>>()?;
    sources.sort_by_key(fs::DirEntry::path);
    for source in sources {
        fs::read(source.path())?.hash(&mut hasher);
    }
    Ok(hasher.finish().to_string())
}
