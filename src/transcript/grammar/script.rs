//! One command's text with its syntax tree, which is walked without recursion.

use std::cell::RefCell;

use itertools::Itertools;
use tree_sitter::{Node, Parser, Tree};

use super::here_documents;

/// Of a command without its here-documents. A longer one is not parsed.
const LONGEST: usize = 256 << 10;
/// The grammar's scanner looks ahead to the end for some brackets, so it is cut off once it has
/// read the text this many times.
const MOST_PASSES: usize = 20;
const PIECE: usize = 256;
/// A word holds the text of the commands that are substituted in it, so their depth is bounded.
const MOST_SUBSTITUTIONS: usize = 16;

pub struct Script {
    /// Without the bodies of here-documents.
    pub text: String,
    /// `None` beyond the limits.
    tree: Option<Tree>,
}

/// A program with its arguments. Words are as they were written, with their quotes.
#[derive(Debug, PartialEq)]
pub struct SimpleCommand<'a> {
    /// Its place in the script's text.
    pub start: usize,
    /// With the assignments before it, and without redirections.
    pub words: Vec<&'a str>,
}

impl Script {
    pub fn parse(command: &str) -> Self {
        Self::without_bodies(here_documents::without_bodies(command))
    }

    /// For a text that has lost the bodies of its here-documents already.
    pub(super) fn without_bodies(text: String) -> Self {
        let tree = (text.len() <= LONGEST).then(|| parse(&for_parser(&text))).flatten();
        Self { text, tree }
    }

    /// Whether it was parsed, and has no syntax error. Otherwise commands may be missed.
    pub fn is_understood(&self) -> bool {
        self.tree.as_ref().is_some_and(|tree| !tree.root_node().has_error())
    }

    /// Every node that is in the text, each before its children.
    pub(super) fn nodes(&self) -> Vec<Node<'_>> {
        let Some(tree) = &self.tree else { return Vec::new() };
        let mut nodes = Vec::new();
        let mut cursor = tree.walk();
        loop {
            nodes.extend(Some(cursor.node()).filter(|node| !node.is_missing()));
            if cursor.goto_first_child() {
                continue;
            }
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return nodes;
                }
            }
        }
    }

    /// The text from a node's start to the script's end.
    pub(super) fn text_from(&self, node: Node) -> &str {
        self.text.get(node.start_byte()..).unwrap_or_default()
    }

    fn text_of(&self, node: Node) -> &str {
        self.text.get(node.start_byte()..node.end_byte().min(self.text.len())).unwrap_or_default()
    }

    /// The nodes that are not too deep in substitutions.
    fn shallow_nodes(&self) -> Vec<Node<'_>> {
        let mut ends = Vec::new();
        let mut nodes = self.nodes();
        nodes.retain(|node| {
            while ends.pop_if(|end| *end <= node.start_byte()).is_some() {}
            if matches!(node.kind(), "command_substitution" | "process_substitution" | "subshell") {
                ends.push(node.end_byte());
            }
            ends.len() <= MOST_SUBSTITUTIONS
        });
        nodes
    }

    /// In the order written, with those in substitutions. `export`, `[`, the head of a `for` and a
    /// lone assignment count as commands.
    pub fn simple_commands(&self) -> Vec<SimpleCommand<'_>> {
        let mut commands = Vec::new();
        for node in self.shallow_nodes() {
            let mut cursor = node.walk();
            let parts = match node.kind() {
                "command"
                | "declaration_command"
                | "unset_command"
                | "test_command"
                | "for_statement" => {
                    node.children(&mut cursor).filter(|part| is_word(*part)).collect_vec()
                }
                "variable_assignment" => vec![node],
                _ => continue,
            };
            let words = parts.into_iter().map(|part| self.text_of(part));
            let words = words.filter(|word| !word.is_empty()).collect_vec();
            commands.push(SimpleCommand { start: node.start_byte(), words });
        }
        commands
    }

    /// The files that are read or written by redirection.
    pub fn redirected_files(&self) -> Vec<&str> {
        let mut files = Vec::new();
        for node in self.shallow_nodes().into_iter().filter(|node| node.kind() == "file_redirect") {
            let mut cursor = node.walk();
            let destinations = node.children_by_field_name("destination", &mut cursor);
            files.extend(destinations.map(|file| self.text_of(file)));
        }
        files
    }

    /// Whether some output is redirected to a file that keeps it.
    pub fn writes_by_redirection(&self) -> bool {
        let to_a_file = regex::regex!(r"^\d*&?>[>|]?\s*([^\s&>|]\S*)");
        let nodes = self.shallow_nodes().into_iter().filter(|node| node.kind() == "file_redirect");
        let mut files = nodes.filter_map(|node| to_a_file.captures(self.text_of(node)));
        files.any(|file| !file[1].starts_with("/dev/"))
    }

    /// The text from each pipe to the script's end.
    pub fn after_pipes(&self) -> Vec<&str> {
        let pipes = self.nodes().into_iter().filter(|node| matches!(node.kind(), "|" | "|&"));
        pipes.map(|pipe| self.text_from(pipe)).collect()
    }
}

fn is_word(node: Node) -> bool {
    let kind = node.kind();
    !kind.ends_with("_redirect") && !matches!(kind, "do_group" | "subshell" | "comment" | ";")
}

/// The same bytes at the same places, but that a here-document is a plain redirection, and that
/// all is ASCII: the grammar's scanner passes characters to C's `isdigit`, which takes only bytes.
fn for_parser(text: &str) -> Vec<u8> {
    let mut bytes =
        text.bytes().map(|byte| if byte.is_ascii() { byte } else { b'x' }).collect_vec();
    for operator in here_documents::operators(text) {
        bytes[operator.start + 1..operator.end].fill(b' ');
    }
    bytes.push(b'\n');
    bytes
}

fn parse(bytes: &[u8]) -> Option<Tree> {
    thread_local! {
        static PARSER: RefCell<Parser> = RefCell::new({
            let mut parser = Parser::new();
            parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("a matching grammar");
            parser
        });
    }
    let mut reads_left = MOST_PASSES * (bytes.len() / PIECE + 10);
    let mut read = |at: usize, _| {
        reads_left = reads_left.saturating_sub(1);
        let rest = bytes.get(at..).filter(|_| reads_left > 0).unwrap_or_default();
        &rest[..rest.len().min(PIECE)]
    };
    let tree = PARSER.with_borrow_mut(|parser| parser.parse_with_options(&mut read, None, None));
    tree.filter(|_| reads_left > 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn commands(command: &str) -> Vec<String> {
        let script = Script::parse(command);
        assert!(script.is_understood(), "{command}");
        script.simple_commands().iter().map(|simple| simple.words.join("·")).collect()
    }

    #[test]
    fn simple_commands_are_found_wherever_the_shell_would_run_them() {
        for (command, expected) in [
            ("a 'b; c' 2>&1 >f | d # e", &["a·'b; c'", "d"][..]),
            ("if a; then é \"$(b \")\")\"; fi", &["a", "é·\"$(b \")\")\"", "b·\")\""]),
            ("cat <<EOF; a\nEOFError\nb\nEOF\nc", &["cat", "a", "c"]),
            ("cat <<A <<-'B'\nx\nA\n\ty\n\tB\nc", &["cat", "c"]),
            ("case $a in b | c) d ;; esac", &["d"]),
        ] {
            assert_eq!(commands(command), expected, "{command}");
        }
    }

    #[test]
    fn long_lists_are_read_whole_and_deep_nesting_only_so_far() {
        assert_eq!(commands(&("a && ".repeat(5000) + "b")).len(), 5001);
        let nested = format!("{}b{}", "a $(".repeat(5000), ")".repeat(5000));
        assert_eq!(commands(&nested).len(), MOST_SUBSTITUTIONS + 1);
        assert!(!Script::parse(&"a=(".repeat(20_000)).is_understood());
        assert!(!Script::parse(&"a ".repeat(LONGEST)).is_understood());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), ..ProptestConfig::default() })]

        #[test]
        fn any_text_gives_commands_that_start_within_it(text in "[aE1é𝟘 \n'\"`$(){}<>|&;#=\\\\.-]{0,40}") {
            let script = Script::parse(&text);
            for simple in script.simple_commands().iter().filter(|simple| !simple.words.is_empty()) {
                prop_assert!(script.text.is_char_boundary(simple.start));
            }
        }
    }
}
