//! Putting a wrap's prefix before a command.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs, io};

use crate::wire::{self, Denied, Prefix};
use crate::{about, job, sys};

/// Where we may make folders of our own. Some tools keep no state under `/tmp`.
const SPARE_PLACES: [&str; 3] = ["/var/tmp", "/tmp", wire::SCRATCH];

pub struct Wrap {
    prefix: Prefix,
    /// A folder in which what a wrapped command writes can be read from outside. `None` if only
    /// the working folder is one.
    pub shared_folder: Option<String>,
}

/// A prefix with all its values.
#[derive(Clone, Default)]
pub struct Filled {
    /// The first is an absolute path.
    pub words: Vec<String>,
    pub variables: Vec<(String, String)>,
}

impl Wrap {
    /// `shared_folder` is an absolute path, or any other word for the working folder.
    pub fn load(shared_folder: &str) -> io::Result<Self> {
        let file = &format!("{}/{}", wire::TOOLS, wire::PREFIX_FILE);
        let text = fs::read_to_string(file).map_err(|error| about(file, &error))?;
        Ok(Self {
            prefix: wire::decode(&text).ok_or_else(|| io::Error::other("the prefix is damaged"))?,
            shared_folder: shared_folder.starts_with('/').then(|| shared_folder.to_owned()),
        })
    }

    pub fn fill(&self, workspace: &str, denied: &Denied) -> io::Result<Filled> {
        let Prefix { words, variables, path_rule, pattern_rule } = &self.prefix;
        let value = |word: &str| -> io::Result<String> {
            let word = word.replace(wire::WORKSPACE_MARK, workspace);
            if !word.contains(wire::STATE_MARK) {
                return Ok(word);
            }
            Ok(word.replace(wire::STATE_MARK, &spare_folder("state")?))
        };
        let mut filled = Filled::default();
        for word in words {
            if word != wire::RULES_MARK {
                filled.words.push(value(word)?);
                continue;
            }
            for (rule, targets) in [(path_rule, &denied.paths), (pattern_rule, &denied.patterns)] {
                for target in targets {
                    for word in rule {
                        filled.words.push(value(&word.replace(wire::TARGET_MARK, target))?);
                    }
                }
            }
        }
        for variable in variables {
            filled.variables.push((variable.name.clone(), value(&variable.value)?));
        }
        if let Some(program) = filled.words.first_mut() {
            let found = job::locate_program(program);
            let found =
                found.ok_or_else(|| io::Error::other(format!("the image has no {program}")));
            *program = found?.to_string_lossy().into_owned();
        }
        Ok(filled)
    }

    /// Runs a command that has no working folder of its own, and ends as it does.
    pub fn run(&self, words: &[&str]) -> io::Result<()> {
        // A wrap that may write to `/` is none, and some must write to their working folder.
        let is_ours = |folder: &PathBuf| {
            folder.parent().is_some()
                && fs::metadata(folder).is_ok_and(|it| it.uid() == sys::process::user())
        };
        let workspace = match env::current_dir().ok().filter(is_ours) {
            Some(folder) => folder.to_string_lossy().into_owned(),
            None => spare_folder("workspace")?,
        };
        env::set_current_dir(&workspace)?;
        run_to_end(command(Some(self), &workspace, words)?)
    }

    /// Runs the runner itself behind the prefix, from a copy where every wrap shows it.
    pub fn run_self(&self, workspace: &str, args: &[&str]) -> io::Result<()> {
        let copy = format!("{workspace}/.runner");
        fs::copy(env::current_exe()?, &copy).map_err(|error| about(&copy, &error))?;
        env::set_current_dir(workspace)?;
        run_to_end(command(Some(self), workspace, &[&[copy.as_str()], args].concat())?)
    }
}

/// These words as a command, behind the prefix if there is one.
pub fn command(wrap: Option<&Wrap>, workspace: &str, words: &[&str]) -> io::Result<Command> {
    let filled = wrap.map(|wrap| wrap.fill(workspace, &Denied::default())).transpose()?;
    let Filled { words: prefix, variables } = filled.unwrap_or_default();
    let mut words = prefix.iter().map(String::as_str).chain(words.iter().copied());
    let mut command = Command::new(words.next().ok_or_else(crate::usage)?);
    command.args(words).envs(variables);
    Ok(command)
}

/// A wrap may end with its parent, and an exec's own parent ends at once. So the runner stays,
/// unless it is the sandbox's first process, whose memory would be held against the wrap.
pub fn run_to_end(mut command: Command) -> io::Result<()> {
    let ended = if process::id() == 1 { Err(command.exec()) } else { command.status() };
    let status = ended.map_err(|error| about(command.get_program(), &error))?;
    match job::exit_code(status) {
        Some(0) => Ok(()),
        code => process::exit(code.unwrap_or(1)),
    }
}

fn spare_folder(name: &str) -> io::Result<String> {
    let places = SPARE_PLACES.into_iter().filter(|place| Path::new(place).is_dir());
    let mut folders = places.map(|place| format!("{place}/.bench-{name}"));
    let made = folders.find(|folder| fs::create_dir_all(folder).is_ok());
    made.ok_or_else(|| io::Error::other("the sandbox has no temporary folder"))
}
