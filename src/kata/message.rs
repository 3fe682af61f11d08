//! What runtime-rs says when it fails, made fit to read.

use regex::regex;

/// The shim turns backtraces on for itself, and hands on each error in Rust's debug form. A
/// hundred frames would push the cause out of any message. Other runtimes' errors stay as they are.
pub fn readable(message: &str) -> String {
    let backtrace = regex!(r#"(\\n *)*Stack backtrace:(\\n +(\d+:|at) [^\\"]*)*"#);
    if !backtrace.is_match(message) {
        return message.to_owned();
    }
    let causes = backtrace.replace_all(message, "");
    let line = regex!(r"(\\n *)+(\d+: )?").replace_all(&causes, "; ").replace(":;", ":");
    // A hypervisor's own answer has been quoted once more for each layer that it has passed.
    regex!(r#"\\+""#).replace_all(&line, "\"").into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_error_keeps_its_causes_and_loses_its_backtrace() {
        let said = readable(include_str!("../../tests/fixtures/kata/no-qmp.txt"));
        let causes =
            "Caused by: start vm; timed out waiting for QMP ready: qmp.sock; qmp handshake";
        assert!(said.contains(causes), "{said}");
        assert!(said.trim_end().ends_with(r#"column 112"): unknown."#), "{said}");
    }

    #[test]
    fn an_error_within_an_error_loses_both_backtraces() {
        let said = readable(include_str!("../../tests/fixtures/kata/no-boot.txt"));
        assert!(said.contains(r#"hybrid vsock: failed to connect to HybridVsock { uds: "/run"#));
        assert!(said.trim_end().ends_with(r#"directory (os error 2)"): unknown."#), "{said}");
    }

    #[test]
    fn a_hypervisors_answer_loses_every_layer_of_quoting() {
        let said =
            r#"Some(\"[\\\"The VM could not boot\\\"]\")\n\nStack backtrace:\n   0: <unknown>"#;
        assert_eq!(readable(said), r#"Some("["The VM could not boot"]")"#);
    }

    #[test]
    fn another_runtimes_error_stays_as_it_is() {
        let said = r#"exec: \"a\nb\": executable file not found"#;
        assert_eq!(readable(said), said);
    }
}
