//! `{name}` in a command's words. No shell reads a command, so a value stays within its word.

use std::collections::BTreeMap;

use regex::{Captures, Regex, regex};

use crate::protocol::check::{Checker, MAX_ITEMS};
use crate::protocol::problem::{child, unknown};

/// Linux starts no program with a longer argument.
const MAX_WORD: usize = 128 * 1024 - 1;

/// A shell's `${name}` and a template's `{{name}}` are not ours, and have no group.
fn pattern() -> &'static Regex {
    regex!(r"[${]\{[a-z_]+\}|\{([a-z_]+)\}")
}

fn names_in(word: &str) -> impl Iterator<Item = &str> {
    pattern().captures_iter(word).filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Whether one of these words has the placeholder `name`.
pub fn mentions<'a>(words: impl IntoIterator<Item = &'a String>, name: &str) -> bool {
    words.into_iter().flat_map(|word| names_in(word)).any(|found| found == name)
}

/// What the placeholders stand for.
#[derive(Clone, Debug, Default)]
pub struct Values {
    texts: BTreeMap<&'static str, String>,
    lists: BTreeMap<&'static str, Vec<String>>,
}

impl Values {
    pub fn with(mut self, name: &'static str, text: impl Into<String>) -> Self {
        self.texts.insert(name, text.into());
        self
    }

    /// For a placeholder that is a whole word, and stands for any number of words.
    pub fn with_words(mut self, name: &'static str, words: Vec<String>) -> Self {
        self.lists.insert(name, words);
        self
    }

    /// The command to run. A word goes if a placeholder in it has no value, as `--cpus={cpus}` has
    /// none without a limit.
    pub fn expand(&self, command: &[String]) -> Vec<String> {
        let mut words = Vec::new();
        for word in command {
            let whole = word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            match whole.and_then(|name| self.lists.get(name)) {
                Some(list) => words.extend_from_slice(list),
                None => words.extend(self.expand_word(word)),
            }
        }
        words
    }

    /// `None` if a placeholder in it has no value. Values are not searched for placeholders.
    pub fn expand_word(&self, word: &str) -> Option<String> {
        if !names_in(word).all(|name| self.texts.contains_key(name)) {
            return None;
        }
        let value = |found: &Captures| match found.get(1) {
            Some(name) => self.texts[name.as_str()].clone(),
            None => found[0].to_owned(),
        };
        Some(pattern().replace_all(word, value).into_owned())
    }
}

/// The command at `key` must name a program, and have no placeholder but the `known` ones.
pub(super) fn check_command(check: &mut Checker, key: &str, command: &[String], known: &[&str]) {
    match command.first() {
        Some(program) => check.text(&format!("{key}/0"), program),
        None => check.fail(key, "is missing or empty; write a list of a program and its arguments"),
    }
    check_words(check, key, command, known);
}

pub(super) fn check_words(check: &mut Checker, key: &str, words: &[String], known: &[&str]) {
    // A policy may list thousands of paths.
    check.length(key, words.len(), 0..=100 * MAX_ITEMS);
    for (index, word) in words.iter().enumerate() {
        check_word(check, &format!("{key}/{index}"), word, known);
    }
}

pub(super) fn check_env(check: &mut Checker, env: &BTreeMap<String, String>, known: &[&str]) {
    check.length("env", env.len(), 0..=MAX_ITEMS);
    for (name, value) in env {
        let key = child("env", name);
        let is_name = !name.is_empty() && !name.contains('=');
        check.require(is_name, &key, r#"is not a variable's name; write NAME = "value""#);
        check_word(check, &key, value, known);
    }
}

fn check_word(check: &mut Checker, key: &str, word: &str, known: &[&str]) {
    if word.len() > MAX_WORD {
        check.fail(key, "is over the 128 KiB that Linux allows an argument; shorten it");
    }
    if let Some(name) = names_in(word).find(|name| !known.contains(name)) {
        check.fail(key, unknown("placeholder", name, known));
    }
}
