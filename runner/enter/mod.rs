//! Starts a command in a session's sandbox as an engine would: with its user, its folder and its
//! variables. Nothing is started in a sandbox that turns out to be the host.

mod host;
mod user;

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};

use self::user::User;
use crate::sys;
use crate::wire::{self, Arrival, Entry, LENGTH_DIGITS};

/// As a shell exits if it cannot start a program.
const NOT_STARTED: i32 = 127;

pub fn run() -> io::Result<()> {
    let entry = read_entry()?;
    let prepared = host::check(&entry.host).and_then(|mounts| Ok((mounts, command(&entry)?)));
    let (mount_namespace, mut command) = match prepared {
        Ok(prepared) => prepared,
        Err(error) => {
            tell(&Arrival::Refused(error.to_string()))?;
            return Err(error);
        }
    };
    let entered = |pid| tell(&Arrival::Entered { pid, mount_namespace: mount_namespace.clone() });
    let error = if entry.is_detached {
        match command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn() {
            Ok(child) => return entered(child.id()),
            Err(error) => entered(process::id()).map(|()| error)?,
        }
    } else {
        entered(process::id())?;
        command.exec()
    };
    eprintln!("cannot start {}: {error}", command.get_program().display());
    process::exit(NOT_STARTED)
}

/// Without a buffer, which would take some of the command's own input.
fn read_entry() -> io::Result<Entry> {
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut read = |length| {
        let mut bytes = vec![0; length];
        input.read_exact(&mut bytes).ok()?;
        String::from_utf8(bytes).ok()
    };
    let length = read(LENGTH_DIGITS).and_then(|digits| digits.parse().ok());
    let entry = length.and_then(read).and_then(|line| wire::decode(&line));
    entry.ok_or_else(|| io::Error::other("`exec` does not pass its standard input on unchanged"))
}

fn tell(arrival: &Arrival) -> io::Result<()> {
    io::stdout().write_all(wire::encode(arrival).as_bytes())
}

fn command(entry: &Entry) -> io::Result<Command> {
    let (program, args) =
        entry.command.split_first().ok_or_else(|| io::Error::other("the command is empty"))?;
    let mut command = Command::new(program);
    command.args(args);
    if !entry.keeps_variables {
        command.env_clear();
    }
    let user = match &entry.user {
        Some(name) => User::named(name)?,
        None => User::current(),
    };
    if (user.uid, user.gid) != (sys::process::user(), sys::process::group()) {
        command.uid(user.uid).gid(user.gid);
    }
    if !entry.keeps_variables || entry.user.is_some() {
        command.env("HOME", user.home);
    }
    command.envs(entry.variables.iter().cloned());
    if let Some(folder) = &entry.cwd {
        command.current_dir(folder);
    }
    if !entry.keeps_input {
        command.stdin(Stdio::null());
    }
    Ok(command)
}
