//! Compiles `runner/` into the static program that `src/runner.rs` embeds, and `src/hot/` where cargo
//! would leave it unoptimised.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    // All but the first two are embedded by a macro, which cargo cannot see through.
    for folder in ["runner", "src/hot", "protocol", "workloads", "images"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rustc-check-cfg=cfg(hot_apart)");
    if env::var("OPT_LEVEL")? == "0" {
        build_hot(&out)?;
    }
    build_runner(&out)
}

fn rustc(source: &str, name: &str) -> Result<Command> {
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([source, "--crate-name", name, "--edition=2024", "--target", &env::var("TARGET")?]);
    Ok(rustc)
}

/// Cargo optimises a whole package or none of it, and a second package could not be installed from
/// the output of `cargo package`.
fn build_hot(out: &Path) -> Result<()> {
    let mut rustc = rustc("src/hot/mod.rs", "hot")?;
    rustc.args(["--crate-type=rlib", "-Copt-level=3", "-Ccodegen-units=1", "--out-dir"]).arg(out);
    if !rustc.status()?.success() {
        return Err("cannot build src/hot by itself; it may use only `std` and `super`".into());
    }
    println!("cargo::rustc-link-search={}", out.display());
    println!("cargo::rustc-cfg=hot_apart");
    Ok(())
}

fn build_runner(out: &Path) -> Result<()> {
    // The source's path is relative, so the bytes do not depend on where the checkout is. They
    // are part of every image's hash.
    let mut rustc = rustc("runner/main.rs", "runner")?;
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
