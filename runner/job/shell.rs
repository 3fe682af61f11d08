//! The shell of one step, and what it takes over from the step before.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::exchange::{Exchange, FOLDER_FILE, PROFILE_FILE, VARIABLES_FILE};
use super::pipes::{self, Watch};
use crate::sys::spawn::Program;
use crate::wire::{Job, Task, Variable};
use crate::wrap::Filled;

/// Linux's limit on one argument, with its final NUL.
const ARGUMENT_LIMIT: usize = 128 << 10;

/// Many a `.bashrc` returns at once unless there is a prompt.
const READ_BASHRC: &str = "if [ -n \"$BASH_VERSION\" ] && [ -r ~/.bashrc ]; then \
                           PS1='$ '; . ~/.bashrc >/dev/null 2>&1; unset PS1; fi; ";

pub struct Shell {
    program: PathBuf,
    /// Where a command waits that cannot be an argument.
    script: String,
    /// What a shell starts with, unless it takes over those of the one before.
    variables: BTreeMap<OsString, OsString>,
    carried: Carried,
    /// Empty unless it runs under a wrap.
    prefix: Filled,
}

impl Shell {
    /// For set-up and checks, which are the protocol's own commands.
    pub fn plain(job: &Job) -> io::Result<Self> {
        Self::find(&job.scratch, None)
    }

    /// For the steps, with the agent's shell and variables.
    pub fn of_steps(job: &Job, exchange: &Exchange, prefix: Filled) -> io::Result<Self> {
        let mut shell = Self { prefix, ..Self::find(&exchange.state, job.shell.as_deref())? };
        for Variable { name, value } in &job.variables {
            shell.variables.insert(name.into(), value.into());
        }
        shell.carried = Carried::of(job, &exchange.state);
        Ok(shell)
    }

    fn find(scratch: &str, wanted: Option<&str>) -> io::Result<Self> {
        Ok(Self {
            program: program(wanted)
                .ok_or_else(|| io::Error::other("the image has neither bash nor sh"))?,
            script: format!("{scratch}/.bench-script"),
            variables: env::vars_os().collect(),
            carried: Carried::default(),
            prefix: Filled::default(),
        })
    }

    pub fn is_wrapped(&self) -> bool {
        !self.prefix.words.is_empty()
    }

    /// Where the last shell ended, if that is carried and still there.
    pub fn last_folder(&self) -> Option<PathBuf> {
        let line = fs::read(self.carried.folder.as_ref()?).ok()?;
        let folder = PathBuf::from(OsStr::from_bytes(line.strip_suffix(b"\n")?));
        folder.is_dir().then_some(folder)
    }

    /// A shell that runs `text` in the current folder, which is called `folder`.
    pub fn command(
        &self,
        text: &str,
        task: &Task,
        folder: &Path,
        watch: Option<&Watch>,
    ) -> io::Result<Program> {
        let carried = &self.carried;
        let mut args: Vec<&[u8]> = Vec::new();
        if self.is_wrapped() && task.background.is_some() {
            // A wrap may end with its parent. The agent stays, and this runner may not.
            args.extend([&b"/proc/self/exe"[..], b"stay-with"]);
        }
        args.extend(self.prefix.words.iter().map(String::as_bytes));
        args.push(self.program.as_os_str().as_bytes());
        let mut variables = vec![variable("PWD".as_ref(), folder.as_os_str())?];
        let of_wrap = &self.prefix.variables;
        for (name, value) in of_wrap {
            variables.push(variable(name.as_ref(), value.as_ref())?);
        }
        // On the command's first line, so that the shell's messages give the agent's line numbers.
        let mut script = String::new();
        if let Some(file) = carried.saved_variables() {
            // Without the image's own, so that a variable which was unset stays so.
            // To zsh, `command` means a program and never a built-in.
            let prefix = if self.program.ends_with("zsh") { "builtin" } else { "command" };
            script += &format!("{prefix} . {} 2>/dev/null; ", quoted(file));
        } else {
            let is_set = |name: &OsStr| name == "PWD" || of_wrap.iter().any(|it| name == &*it.0);
            for (name, value) in self.variables.iter().filter(|(name, _)| !is_set(name)) {
                variables.push(variable(name, value)?);
            }
            // Only here: an agent whose variables carry over had one shell, and logged in once.
            if task.login {
                args.push(b"-l");
            } else if carried.profile.is_some() {
                script += READ_BASHRC;
            }
            script += &carried.save_profile();
        }
        // A background command ends at any time, and would overwrite the state of a later one.
        let save = if task.background.is_some() { String::new() } else { carried.save() };
        let at_exit = watch.map_or("", |_| pipes::AT_EXIT).to_owned() + &save;
        if !at_exit.is_empty() {
            // It runs however the shell exits, and keeps the exit code.
            let at_exit = at_exit.replace('\'', r"'\''");
            script += &format!("trap '{{ {at_exit}}} 2>/dev/null || :' EXIT; ");
        }
        if let Some(watch) = watch {
            script += &watch.script();
        }
        if script.len() + text.len() < ARGUMENT_LIMIT && !text.contains('\0') {
            script += text;
        } else {
            fs::write(&self.script, text)?;
            script += &format!(". {}", quoted(&self.script));
        }
        args.extend([b"-c", b"--", script.as_bytes()]);
        Ok(Program {
            args: args.into_iter().map(CString::new).collect::<Result<_, _>>()?,
            variables,
        })
    }
}

fn program(wanted: Option<&str>) -> Option<PathBuf> {
    wanted.into_iter().chain(["bash", "sh"]).find_map(locate)
}

/// On the image's own `PATH`, whatever the steps are given.
pub fn locate(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    search_path(&path).map(|folder| folder.join(name)).find(|candidate| candidate.is_file())
}

/// What the shell of the steps really is: `bash` may be a link to another, and `sh` one to bash.
pub fn name(wanted: Option<&str>) -> Option<String> {
    let program = program(wanted)?;
    let asked = Command::new(&program).args(["-c", "[ -n \"$BASH_VERSINFO\" ]"]).output();
    let answer = asked.ok().and_then(|asked| asked.status.code());
    if answer == Some(0) {
        return Some("bash".into());
    }
    let file = program.canonicalize().ok()?;
    let name = file.file_name().and_then(OsStr::to_str);
    // Only a shell that ran can deny being bash. One that cannot start fails its steps, and says why.
    let name = name.filter(|name| *name != "bash" || answer != Some(1));
    Some(name.unwrap_or("sh").to_owned())
}

pub fn variable(name: &OsStr, value: &OsStr) -> io::Result<CString> {
    Ok(CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())?)
}

/// `/bin` first, where it nearly always is. A relative folder would depend on the step's own.
fn search_path(path: &OsStr) -> impl Iterator<Item = PathBuf> {
    ["/bin".into()].into_iter().chain(env::split_paths(path).filter(|at| at.is_absolute()))
}

/// A path as one word. The working folder's may have any character.
pub fn quoted(path: &str) -> String {
    let mut word = String::new();
    for letter in path.chars() {
        if letter.is_ascii() && !letter.is_ascii_alphanumeric() && !"/._-".contains(letter) {
            word.push('\\');
        }
        word.push(letter);
    }
    word
}

fn has_content(file: &str) -> bool {
    fs::metadata(file).is_ok_and(|file| file.len() > 0)
}

/// The files through which state passes from one shell to the next.
#[derive(Default)]
struct Carried {
    folder: Option<String>,
    variables: Option<String>,
    /// The variables and functions that the first login left, before its command ran.
    profile: Option<String>,
}

impl Carried {
    fn of(job: &Job, folder: &str) -> Self {
        Self {
            folder: job.carry_folder.then(|| format!("{folder}/{FOLDER_FILE}")),
            variables: job.carry_variables.then(|| format!("{folder}/{VARIABLES_FILE}")),
            profile: job.profile_once.then(|| format!("{folder}/{PROFILE_FILE}")),
        }
    }

    /// The file to start from, once an earlier shell has written one.
    fn saved_variables(&self) -> Option<&String> {
        self.variables.iter().chain(&self.profile).find(|file| has_content(file))
    }

    /// A command for the start of the shell that has read the profile.
    fn save_profile(&self) -> String {
        match &self.profile {
            Some(file) => {
                format!("(unset PWD; export -p; typeset -f || :) >|{} 2>/dev/null; ", quoted(file))
            }
            None => String::new(),
        }
    }

    /// Commands that save the state, with built-ins alone.
    fn save(&self) -> String {
        let folder = self.folder.iter().map(|file| format!("pwd >|{}; ", quoted(file)));
        let variables =
            self.variables.iter().map(|file| format!("unset PWD; export -p >|{}; ", quoted(file)));
        folder.chain(variables).collect()
    }
}
