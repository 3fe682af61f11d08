//! A wrap as the runner gets it: the words to put before each command.

use super::Variable;
use super::codec::{Wire, Words, fields};

/// Holds a wrap's tools, and is read-only where the backend can make it so.
pub const TOOLS: &str = "/.bench/tools";
/// The file in there that holds the encoded `Prefix`.
pub const PREFIX_FILE: &str = ".prefix";
/// Memory in every runtime, so that carrying state costs no runtime a write to the host.
pub const SCRATCH: &str = "/dev/shm";

// What stands in a word for a value that only the runner knows. No real argument has a NUL.
pub const WORKSPACE_MARK: &str = "\0workspace\0";
pub const STATE_MARK: &str = "\0state\0";
/// A whole word, in whose place the rules go.
pub const RULES_MARK: &str = "\0rules\0";
/// In a rule: its path or its pattern.
pub const TARGET_MARK: &str = "\0target\0";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prefix {
    pub words: Vec<String>,
    pub variables: Vec<Variable>,
    /// The words that deny one path.
    pub path_rule: Vec<String>,
    /// The words that deny every file whose path fits a pattern.
    pub pattern_rule: Vec<String>,
}

/// What a wrap is to keep a job's steps from.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Denied {
    pub paths: Vec<String>,
    pub patterns: Vec<String>,
}

fields!(Prefix: words, variables, path_rule, pattern_rule);
fields!(Denied: paths, patterns);
