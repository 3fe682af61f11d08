//! Whether later steps may depend on a step, as far as its text tells.

use super::grammar::Script;
use super::programs::{is_before_the_program, is_in, is_light};
use crate::model::{Action, Carries, Trace, TraceStep};

const WRITERS: &str = "mkdir rmdir touch chmod chown ln mv cp rm tee patch tar unzip gzip mktemp \
    curl wget install truncate dd rsync apply_patch kill pkill killall";
/// As a word of any other program, such as `pip install` or `python -m venv`.
const INSTALLING: &str = "install uninstall add sync ci venv develop";
const GIT_READERS: &str = "status diff log show grep blame ls-files rev-parse describe shortlog";
const FOLDER_CHANGERS: &str = "cd pushd popd";
const VARIABLE_CHANGERS: &str = "export unset set source . declare readonly typeset umask conda";
/// The shell's own, which leave nothing behind.
const HARMLESS: &str = "echo printf true false : test [ [[ (( for exit return read wait type";

/// What a step leaves for later ones, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// It only looks, as `cat` and `grep` do.
    None,
    /// It runs a program that could do anything, such as a test or a script.
    Unknown,
    /// It writes, installs, starts or stops something, or changes a shell that later steps use.
    Lasting,
}

/// One for each step. This is a guess from the text, which a caller must check by running them.
pub fn effects(trace: &Trace) -> Vec<Effect> {
    let needs_folder =
        |step: &TraceStep| step.cwd.is_none() && matches!(step.action, Action::Command { .. });
    let shell = SharedShell {
        folder: trace.carries != Carries::Nothing && trace.steps.iter().any(needs_folder),
        variables: trace.carries == Carries::FolderAndVariables,
    };
    trace.steps.iter().map(|step| of_step(step, shell)).collect()
}

/// What a command can leave in the shell for the next.
#[derive(Clone, Copy)]
struct SharedShell {
    folder: bool,
    variables: bool,
}

fn of_step(step: &TraceStep, shell: SharedShell) -> Effect {
    let Action::Command { command } = &step.action else { return Effect::Lasting };
    let script = Script::parse(command);
    if step.background || !step.stops.is_empty() || script.writes_by_redirection() {
        return Effect::Lasting;
    }
    let mut effect = if script.is_understood() { Effect::None } else { Effect::Unknown };
    for simple in script.simple_commands() {
        effect = effect.max(of_words(&simple.words, shell));
    }
    effect
}

fn of_words(words: &[&str], shell: SharedShell) -> Effect {
    let lasting_if = |lasts| if lasts { Effect::Lasting } else { Effect::None };
    let Some(start) = words.iter().position(|word| !is_before_the_program(word)) else {
        return lasting_if(shell.variables);
    };
    let program = words[start].rsplit('/').next().unwrap_or_default();
    let arguments = &words[start + 1..];
    let has = |list| arguments.iter().any(|word| is_in(list, word));
    let edits_in_place = || {
        let is_flag =
            |word: &&str| ["-i", "-pi", "-Ei", "--in-place"].iter().any(|it| word.starts_with(it));
        arguments.iter().any(is_flag)
    };
    match program {
        _ if is_in(WRITERS, program) => Effect::Lasting,
        "sed" | "perl" if edits_in_place() => Effect::Lasting,
        "git" => lasting_if(!has(GIT_READERS)),
        "find" => lasting_if(has("-delete") || has(WRITERS) || has("-i")),
        _ if is_in(FOLDER_CHANGERS, program) => lasting_if(shell.folder),
        _ if is_in(HARMLESS, program) || is_light(program) => Effect::None,
        _ if has(INSTALLING) => Effect::Lasting,
        _ if is_in(VARIABLE_CHANGERS, program) && !has("run") => lasting_if(shell.variables),
        _ => Effect::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(command: &str, carries: Carries) -> Effect {
        let steps = vec![TraceStep::new(Action::command(command))];
        effects(&Trace { steps, carries, ..Trace::default() })[0]
    }

    #[test]
    fn looking_leaves_nothing_writing_lasts_and_a_script_could_do_either() {
        for (command, expected) in [
            ("cd /a && grep -rn install . 2>/dev/null | head; git diff 2>&1", Effect::None),
            ("nl -ba a.py | sed -n '1,9p' && find . -name '*.py' < list", Effect::None),
            ("timeout 60 python -m pytest -q 2>&1 | tail", Effect::Unknown),
            ("python - <<'E'\nprint(1 > 0)\nE", Effect::Unknown),
            ("cat <<'E' > t.py\nimport os\nE", Effect::Lasting),
            ("echo a >> b", Effect::Lasting),
            ("sed -i.bak s/a/b/ c", Effect::Lasting),
            ("git stash && pytest", Effect::Lasting),
            ("find . -name '*.pyc' | xargs rm", Effect::Lasting),
            ("python -m pip install -e .", Effect::Lasting),
        ] {
            assert_eq!(effect(command, Carries::Nothing), expected, "{command}");
        }
    }

    #[test]
    fn a_change_to_the_shell_lasts_only_where_later_commands_share_that() {
        let all = [Carries::Nothing, Carries::Folder, Carries::FolderAndVariables];
        let lasts = |command| all.map(|carries| effect(command, carries) == Effect::Lasting);
        assert_eq!(lasts("cd src && ls"), [false, true, true]);
        assert_eq!(lasts("source .venv/bin/activate"), [false, false, true]);
        assert_eq!(lasts("export A=1"), [false, false, true]);
    }
}
