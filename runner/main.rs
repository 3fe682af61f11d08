//! The program that runs inside every sandbox. `build.rs` compiles it from `std` alone.
//!
//! Each command belongs to one module. All of them give their results as a `wire::Event`, through
//! `events`, and make their system calls through `std` or `sys`.

#![deny(unsafe_code)]

mod check;
mod confinement;
mod count;
mod enter;
mod events;
mod guest;
mod hand_over;
mod job;
mod memory;
mod network;
mod operation;
mod pod;
mod price;
#[allow(unsafe_code)]
mod sys;
mod tail;
mod wire;
mod witness;
mod wrap;

use std::path::Path;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;
use std::{env, io, thread};

use crate::count::Mode;
use crate::wrap::Wrap;

const USAGE: &str = "usage: runner COMMAND, which is one of
  job FILE
  wrapped SHARED-FOLDER job|run|checks|launch|time-out ARGUMENT...
  launch WORKSPACE ACT... | witness WORKSPACE ACT... | time-out WORKSPACE SECONDS
  stay-with COMMAND... | hand-over OWNER USER WORKSPACE
  count results|steps|separate-steps FOLDER FILE
  count probes FOLDER
  prices FOLDER
  checks VOLUME ROOT SECONDS BYTES CPUS NAME...
  neighbour VOLUME SECONDS
  owner [SHELL] | probe | sleep SECONDS
  hold BYTES random|constant SECONDS | counter BYTES SECONDS | exhausted
  serve SECONDS | network ADDRESS|loopback SECONDS BYTES COUNT
  enter | confirm COMMAND | unpack COUNT | answer PORT | reach ADDRESS PORT | drain";

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    match dispatch(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("runner: {error}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[&str]) -> io::Result<()> {
    match *args {
        ["job", file] => job::run(file, None),

        ["wrapped", shared_folder, ref command @ ..] => {
            dispatch_wrapped(&Wrap::load(shared_folder)?, command)
        }
        ["launch", workspace, ref act @ ..] => witness::launch(None, workspace, act),
        ["time-out", workspace, limit] => witness::time_out(None, workspace, seconds(limit)?),
        ["witness", workspace, ref act @ ..] => witness::act(workspace, act),
        ["hand-over", owner, user, workspace] => {
            hand_over::run(parsed(owner)?, parsed(user)?, workspace)
        }

        ["count", "probes", workdir] => count::run(Mode::Probes, workdir, || price::run(workdir)),
        ["count", mode, workdir, file] => {
            let mode = Mode::of_steps(mode).ok_or_else(usage)?;
            count::run(mode, workdir, || job::run(file, None))
        }
        ["prices", workdir] => price::run(workdir),

        ["checks", volume, root, limit, memory, cpus, ref names @ ..] => {
            let sandbox = check::Sandbox {
                volume,
                root,
                memory: memory.parse().ok(),
                cpus: cpus.parse().ok(),
            };
            check::run(&sandbox, seconds(limit)?, names)
        }
        ["neighbour", volume, life] => check::be_neighbour(volume, seconds(life)?),

        ["stay-with", program, ref args @ ..] => {
            let mut command = std::process::Command::new(program);
            command.args(args);
            wrap::run_to_end(command)
        }

        ["owner"] => guest::tell_owner(None),
        ["owner", shell] => guest::tell_owner(Some(shell)),
        ["probe"] => guest::probe(),
        ["sleep", life] => seconds(life).map(thread::sleep),

        ["hold", bytes, fill, life] => memory::hold(parsed(bytes)?, parsed(fill)?, seconds(life)?),
        ["counter", bytes, life] => memory::hold_and_count(parsed(bytes)?, seconds(life)?),
        ["exhausted"] => memory::tell_if_exhausted(),

        ["serve", life] => network::serve(seconds(life)?),
        ["network", server, each, fetch_size, fetches_at_once] => {
            let server = match server {
                "loopback" => network::serve_on_loopback()?,
                address => parsed(address)?,
            };
            let client = network::Client {
                server,
                each: seconds(each)?,
                fetch_size: parsed(fetch_size)?,
                fetches_at_once: parsed(fetches_at_once)?,
            };
            client.run()
        }

        ["enter"] => enter::run(),
        ["confirm", ref command @ ..] => dispatch(command).and_then(|()| pod::confirm()),
        ["unpack", count] => pod::unpack(parsed(count)?).and_then(|()| pod::confirm()),
        ["answer", port] => pod::answer(parsed(port)?),
        ["reach", address, port] => pod::reach(parsed(address)?, parsed(port)?),
        ["drain"] => io::copy(&mut io::stdin(), &mut io::sink()).map(drop),

        _ => Err(usage()),
    }
}

/// The commands that start what a user would, with the prefix before that.
fn dispatch_wrapped(wrap: &Wrap, args: &[&str]) -> io::Result<()> {
    match *args {
        ["job", file] => job::run(file, Some(wrap)),
        ["run", ref command @ ..] => wrap.run(command),
        ["checks", volume, ..] => wrap.run_self(volume, args),
        ["launch", workspace, ref act @ ..] => witness::launch(Some(wrap), workspace, act),
        ["time-out", workspace, limit] => witness::time_out(Some(wrap), workspace, seconds(limit)?),
        _ => Err(usage()),
    }
}

fn parsed<T: FromStr>(text: &str) -> io::Result<T> {
    text.parse().map_err(|_| usage())
}

fn seconds(text: &str) -> io::Result<Duration> {
    Duration::try_from_secs_f64(parsed(text)?).map_err(|_| usage())
}

fn usage() -> io::Error {
    io::Error::other(USAGE)
}

/// The same error, with what it is about in front.
fn about(subject: impl AsRef<Path>, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", subject.as_ref().display()))
}
