//! The programs in a command: which of them spend its time, and which follow a pipe.

use itertools::Itertools;
use regex::regex;

use super::command::shown;
use super::grammar::Script;

/// Words before a program's name.
const PREFIXES: &str = "sudo env time timeout nice nohup setsid stdbuf exec npx xargs";
const BUILT_IN: &str = "cd pushd popd export unset set source . for select [ [[ (( echo printf true \
    false : test exit return read wait kill trap local declare readonly typeset break continue command type umask";
/// They seldom take longer than their own start.
const QUICK: &str = "mkdir rmdir touch chmod chown ln mv ls pwd which cat head tail tee wc sort uniq \
    cut tr nl sed awk jq diff date basename dirname mktemp stat file less more column ps pkill yes seq \
    id whoami uname hostname nproc printenv realpath readlink df free cmp patch od xxd";
/// They can take a while, but beside a build or a test they seldom matter.
const MIDDLING: &str = "git grep egrep rg find fd tree du cp rm tar unzip gzip curl wget sleep";
const HEAVY: u8 = 3;
const MOST_NAMED: usize = 3;

/// The programs that are likely to spend a command's time, since a step is timed as a whole.
/// Where several are equally likely, all are named: `pip & pytest`.
pub fn spender(command: &str) -> String {
    let names = heaviest(&Script::parse(command)).into_iter().map(|program| program.name);
    match names.unique().take(MOST_NAMED).join(" & ") {
        names if names.is_empty() => "(shell)".to_owned(),
        names => names,
    }
}

/// Whether the command runs a program that can take long, and not only such as `cat`, `grep` or `git`.
pub fn does_work(command: &str) -> bool {
    heaviest(&Script::parse(command)).first().is_some_and(|program| weight(&program.name) == HEAVY)
}

/// As `shown`, but what is too long loses its start if the program would otherwise be cut off.
pub fn shown_with_spender(command: &str, width: usize) -> String {
    let whole = shown(command, usize::MAX);
    if whole.chars().count() <= width {
        return whole;
    }
    let script = Script::parse(command);
    let text = &script.text;
    let Some(program) = heaviest(&script).into_iter().next() else { return shown(command, width) };
    let before = shown(&text[..program.start], usize::MAX).chars().count();
    if before == 0 || (before < width / 2 && text.len() == command.len()) {
        return shown(command, width);
    }
    format!("… {}", shown(&text[program.start..], width.saturating_sub(2)))
}

/// The plain start of each word that follows a `|`. It may list too many, which does no harm.
pub fn pipe_tails(command: &str) -> Vec<String> {
    let script = Script::parse(command);
    let runs_quoted_text = script.text.contains("eval ");
    let pipes = if script.is_understood() && !runs_quoted_text {
        script.after_pipes()
    } else {
        let bars = regex!(r"\|+").find_iter(&script.text).filter(|bars| bars.len() == 1);
        bars.map(|bar| &script.text[bar.start()..]).collect()
    };
    let tail = regex!(r"^\|&?(?:\s|\\\n)*((?-u:[\w./-])*)");
    let tails = pipes.into_iter().filter_map(|pipe| Some(tail.captures(pipe)?[1].to_owned()));
    tails.unique().collect()
}

struct Program {
    name: String,
    /// Of its simple command, in the text without here-documents.
    start: usize,
}

fn heaviest(script: &Script) -> Vec<Program> {
    let programs = script.simple_commands().into_iter().filter_map(|simple| {
        Some(Program { name: name(simple.words.into_iter())?, start: simple.start })
    });
    let mut programs = programs.max_set_by_key(|program| weight(&program.name));
    // Of quick ones the first does the work, and the others trim its output.
    if programs.first().is_some_and(|program| is_in(QUICK, &program.name)) {
        programs.truncate(1);
    }
    programs
}

/// Whether the program is one of the known tools for files and text.
pub(super) fn is_light(name: &str) -> bool {
    weight(name) < HEAVY
}

fn weight(name: &str) -> u8 {
    match name {
        _ if is_in(QUICK, name) => 0,
        "grep" | "egrep" => 1,
        _ if is_in(MIDDLING, name) => 2,
        _ => HEAVY,
    }
}

/// The program of a simple command, past assignments and wrappers such as `timeout`.
fn name<'a>(words: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut words = words.skip_while(|word| is_before_the_program(word));
    let first = words.next().filter(|word| !is_in(BUILT_IN, word))?;
    let name = first.trim_matches(['"', '\'']).rsplit('/').next().unwrap_or(first);
    Some(match (words.next(), words.next()) {
        (Some("-m"), Some(module)) if name.starts_with("python") => shown(module, 30),
        (Some("run"), Some(tool)) if ["uv", "poetry"].contains(&name) => shown(tool, 30),
        _ => shown(name, 30),
    })
}

/// An assignment, or a wrapper such as `timeout` and its options.
pub(super) fn is_before_the_program(word: &str) -> bool {
    is_in(PREFIXES, word)
        || word == "{}"
        || word.contains('=')
        || word.starts_with(|first: char| "-<>&".contains(first) || first.is_ascii_digit())
}

pub(super) fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_booked_to_the_program_that_spends_it() {
        for (command, expected) in [
            ("mkdir -p web && cd web && npm install", "npm"),
            ("cd /a && FOO='a; b' timeout 60 /usr/bin/git status | head", "git"),
            ("python3 -m pytest -q 2>&1 | tail", "pytest"),
            ("git stash && pytest &>log; git stash pop", "pytest"),
            ("rm -rf venv && \\\n  pip install x && pytest | grep -c FAIL", "pip & pytest"),
            ("cat >t.py <<'E'\nimport os\nE\npython t.py", "python"),
            ("# look\necho 'a && b'; for f in *; do wc $f | sort; done", "wc"),
            ("source .venv/bin/activate && uv run ruff check", "ruff"),
            ("echo a <<E\nnot a program\nE", "(shell)"),
        ] {
            assert_eq!(spender(command), expected, "{command}");
        }
    }

    #[test]
    fn a_command_is_not_cut_off_before_its_program() {
        for (command, expected) in [
            ("mkdir -p web && cd web && npm install", "… npm install"),
            ("cd a && npm install --no-audit left-pad", "cd a && npm install --no-audi…"),
            ("cat >t <<E\none two three four five\nE\nKEY=secret make", "… make"),
            ("cd a && make", "cd a && make"),
        ] {
            assert_eq!(shown_with_spender(command, 30), expected);
        }
    }

    #[test]
    fn only_a_pipe_that_the_shell_may_run_has_a_tail() {
        for (command, expected) in [
            ("a 2>&1 | tail -3; b |& tee x |\n tail", &["tail", "tee"][..]),
            ("a || b; rg 'x|y' \"p|q\" # c | d", &[]),
            ("cat <<E\nit's | text\nE\na | head", &["head"]),
            ("echo \"$(grep \"x\" f | wc)\"", &["wc"]),
            ("a | (b)", &[""]),
        ] {
            assert_eq!(pipe_tails(command), expected, "{command}");
        }
    }
}
