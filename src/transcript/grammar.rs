//! Just enough of the shell's grammar to tell where a command of several lines ends.

use std::collections::VecDeque;

use regex::regex;

#[derive(Clone, Copy, PartialEq)]
enum Open {
    Single,
    /// `$'...'`, in which a backslash escapes.
    Escaping,
    Double,
    Backtick,
    Parenthesis,
    Arithmetic,
    /// `if`, `for`, `{` and their like.
    Block,
}

/// What the shell would still wait for after the lines that it has been given.
#[derive(Default)]
pub struct Reader {
    open: Vec<Open>,
    /// The words that end here-documents.
    delimiters: VecDeque<String>,
    continued: bool,
}

impl Reader {
    pub fn is_complete(&self) -> bool {
        self.open.is_empty() && self.delimiters.is_empty() && !self.continued
    }

    pub fn feed(&mut self, line: &str) {
        if let Some(delimiter) = self.delimiters.front() {
            if line.trim_start_matches('\t') == delimiter {
                self.delimiters.pop_front();
            }
            return;
        }
        let (mut rest, mut starts_command) = (line, true);
        while !rest.is_empty() {
            let length = match self.open.last() {
                Some(&quote @ (Open::Single | Open::Escaping | Open::Double | Open::Backtick)) => {
                    starts_command = quote == Open::Double && rest.starts_with("$(");
                    self.quoted(quote, rest)
                }
                _ => self.plain(rest, &mut starts_command),
            };
            rest = &rest[rest.ceil_char_boundary(length)..];
        }
    }

    /// Reads the start of `rest` between quotes, and returns how many bytes that was.
    fn quoted(&mut self, quote: Open, rest: &str) -> usize {
        match (quote, rest.as_bytes()) {
            (Open::Single | Open::Escaping, [b'\'', ..])
            | (Open::Double, [b'"', ..])
            | (Open::Backtick, [b'`', ..]) => drop(self.open.pop()),
            (Open::Single, _) => {}
            (_, [b'\\', ..]) => return 2,
            (Open::Double, [b'$', b'(', b'(', ..]) => return self.enter(Open::Arithmetic, 3),
            (Open::Double, [b'$', b'(', ..]) => return self.enter(Open::Parenthesis, 2),
            _ => {}
        }
        1
    }

    fn enter(&mut self, open: Open, length: usize) -> usize {
        if open == Open::Arithmetic {
            self.open.push(open);
        }
        self.open.push(open);
        length
    }

    /// Reads one token outside quotes, and returns its length.
    fn plain(&mut self, rest: &str, starts_command: &mut bool) -> usize {
        let in_arithmetic = self.open.last() == Some(&Open::Arithmetic);
        let was_start = *starts_command;
        match rest.as_bytes() {
            [b' ' | b'\t', ..] => return 1,
            [b'#', ..] if !in_arithmetic => return rest.len(),
            _ => {}
        }
        self.continued = rest == "\\" || rest.starts_with('|') || rest.starts_with("&&");
        *starts_command = rest.starts_with([';', '&', '|', '(', ')']);
        match rest.as_bytes() {
            [b'\\', ..] | [b'&', b'&', ..] => 2,
            [b'$', b'\'', ..] => self.enter(Open::Escaping, 2),
            [b'\'', ..] => self.enter(Open::Single, 1),
            [b'"', ..] => self.enter(Open::Double, 1),
            [b'`', ..] => self.enter(Open::Backtick, 1),
            [b'(', ..] if in_arithmetic => {
                self.open.push(Open::Arithmetic);
                1
            }
            [b'(', b'(', ..] => self.enter(Open::Arithmetic, 2),
            [b'(', ..] => self.enter(Open::Parenthesis, 1),
            [b')', ..] => {
                // In a `case` it ends a pattern, and closes nothing.
                self.open.pop_if(|open| *open != Open::Block);
                1
            }
            [b'<', b'<', b'<', ..] => 3,
            [b'<', b'<', ..] if !in_arithmetic => self.here_document(rest),
            _ => {
                let length = word_length(rest);
                *starts_command |= was_start && self.keyword(&rest[..length]);
                length.max(1)
            }
        }
    }

    fn here_document(&mut self, rest: &str) -> usize {
        // As in bash, which refuses more.
        const AT_ONCE: usize = 16;
        let start = regex!(r#"^<<-?\s*((?:'[^']*'|"[^"]*"|[^\s;&|()<>'"])+)"#);
        let Some(found) = start.captures(rest) else { return 2 };
        if self.delimiters.len() < AT_ONCE {
            self.delimiters.push_back(found[1].replace(['\'', '"', '\\'], ""));
        }
        found[0].len()
    }

    /// Whether a command may follow this word at once.
    fn keyword(&mut self, word: &str) -> bool {
        match word {
            "if" | "while" | "until" | "for" | "case" | "{" => self.open.push(Open::Block),
            "fi" | "done" | "esac" | "}" => drop(self.open.pop_if(|open| *open == Open::Block)),
            "then" | "else" | "elif" | "do" | "!" | "time" => {}
            _ => return false,
        }
        !matches!(word, "for" | "case")
    }
}

fn word_length(text: &str) -> usize {
    let end = text.find(|character| " \t;&|()<>'\"`\\".contains(character)).unwrap_or(text.len());
    if text[end..].starts_with('\'') && text[..end].ends_with('$') { end - 1 } else { end }
}

/// Whether a command sends a signal to other processes.
pub fn kills(command: &str) -> bool {
    let kill = regex!(r"(?:^|[\s;&|(])(?:p?kill(?:all)?|fuser -k)(?:\s|$)");
    kill.is_match(command)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_complete_after_its_last_line_and_no_sooner() {
        for command in [
            "ls # it's",
            "echo if for \"it's\" $'a\\'' ${#a} $((1 << 2)) <<< x &",
            "cat > a <<'E O' | wc\nit's (\nE O",
            "cat <<-A <<B\n\tA\nB",
            "git commit -m \"$(cat <<'E'\nit's\nE\n)\"",
            "python -c '\nif a:\n  b'",
            "for a in done b; do\n if x; then y; fi\ndone",
            "case $a in\n b) c ;;\nesac",
            "f() {\n a\n}",
            "make &&\n\nmake test |\n wc \\\n é",
        ] {
            let (mut reader, last) = (Reader::default(), command.lines().count());
            for (line, number) in command.lines().zip(1..) {
                reader.feed(line);
                assert_eq!(reader.is_complete(), number == last, "line {number} of {command}");
            }
        }
    }
}
