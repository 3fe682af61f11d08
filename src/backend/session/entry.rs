//! What the runner is told before it starts a command in a session's sandbox.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::backend::Settings;
use crate::base::caller;
use crate::image::Defaults;
use crate::runner::wire::{self, Entry, Folder, Host, LENGTH_DIGITS};

/// Docker's, for an image that sets none.
const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The kernel's own, which hold nobody's files.
const SHARED: [&str; 3] = ["/proc", "/sys", "/dev"];

/// As the engine would run a command. `defaults` is `None` where the sandbox has read them itself.
pub(super) fn like_the_engine(defaults: Option<Defaults>, settings: &Settings) -> Result<Entry> {
    let keeps_variables = defaults.is_none();
    let mut variables = BTreeMap::new();
    let mut entry = Entry { keeps_variables, host: host(vec!["/".into()])?, ..Entry::default() };
    if let Some(Defaults { user, folder, env }) = defaults {
        variables.insert("PATH".to_owned(), PATH.to_owned());
        variables.extend(env);
        entry.user = user;
        entry.cwd = Some(folder.unwrap_or_else(|| "/".into()));
    }
    variables.extend(settings.env.clone());
    entry.variables = variables.into_iter().collect();
    entry.user = settings.user.clone().or(entry.user);
    Ok(entry)
}

/// For a command of the runner's that writes files, as whoever the sandbox starts it as. It is not
/// timed, so it also looks for the host's folders that a sandbox most often shares.
pub(super) fn careful(command: Vec<String>) -> Result<Entry> {
    let top = fs_err::read_dir("/")?.flatten().map(|entry| entry.path());
    let mut folders: Vec<PathBuf> = vec!["/".into()];
    folders.extend(top.filter(|path| !SHARED.iter().any(|shared| path == Path::new(shared))));
    folders.extend([caller::home(), std::env::current_dir().ok()].into_iter().flatten());
    Ok(Entry { command, keeps_input: true, host: host(folders)?, ..Entry::default() })
}

fn host(folders: Vec<PathBuf>) -> Result<Host> {
    Ok(Host {
        boot: wire::boot(),
        mount_namespace: wire::mount_namespace("self").context("cannot read /proc/self/ns/mnt")?,
        folders: folders.iter().filter_map(|path| Folder::at(path.to_str()?)).collect(),
    })
}

/// As the runner reads it.
pub(super) fn as_input(entry: &Entry) -> Box<dyn Read + Send> {
    let line = wire::encode(entry);
    Box::new(Cursor::new(format!("{:0LENGTH_DIGITS$}{line}", line.len())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_protocols_settings_lie_over_the_images() {
        let pairs = |pairs: &[(&str, &str)]| {
            Vec::from_iter(pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())))
        };
        let env = pairs(&[("A", "image"), ("B", "image")]);
        let defaults = Defaults { user: Some("image".into()), folder: None, env };
        let env = pairs(&[("B", "protocol")]).into_iter().collect();
        let settings = Settings { user: Some("agent".into()), env, ..Settings::default() };
        let entry = like_the_engine(Some(defaults), &settings).unwrap();
        assert_eq!(entry.variables, pairs(&[("A", "image"), ("B", "protocol"), ("PATH", PATH)]));
        assert_eq!([entry.user.unwrap(), entry.cwd.unwrap()], ["agent", "/"]);
        assert!(!entry.keeps_variables);
    }

    #[test]
    fn the_runner_starts_nothing_on_the_host() {
        let folder = tempfile::tempdir().unwrap();
        let runner = folder.path().join("runner");
        let marker = folder.path().join("marker");
        // Not written by this process, whose other threads' children would hold it open.
        let built = concat!(env!("OUT_DIR"), "/runner");
        std::os::unix::fs::symlink(built, &runner).unwrap();
        let command = vec!["touch".to_owned(), marker.display().to_string()];
        let folders = |paths: &[&Path]| host(paths.iter().map(PathBuf::from).collect()).unwrap();
        for (host, expected) in [
            (folders(&[Path::new("/")]), "the host's own root folder"),
            (folders(&[folder.path()]), "and not read-only"),
            (folders(&[]), "the host's own mount namespace"),
        ] {
            let mut input = tempfile::tempfile().unwrap();
            let entry = Entry { host, ..careful(command.clone()).unwrap() };
            std::io::copy(&mut as_input(&entry), &mut input).unwrap();
            std::io::Seek::rewind(&mut input).unwrap();
            let output = std::process::Command::new(&runner).arg("enter").stdin(input).output();
            let arrival = wire::decode(str::from_utf8(&output.unwrap().stdout).unwrap());
            let Some(wire::Arrival::Refused(reason)) = arrival else { panic!("{arrival:?}") };
            assert!(reason.contains(expected), "{reason}");
            assert!(!marker.exists());
        }
    }
}
