//! Text that looks as if it holds a secret. A heuristic: it warns, and proves nothing.

use std::sync::LazyLock;

use regex::{Captures, Regex, RegexSet};

/// The group `value` is what `masked` hides. `$NAME` refers to a secret without holding it.
const PATTERNS: [(&str, &str); 7] = [
    ("a private key", r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?<value>[^-]*)"),
    (
        "an access token",
        r"(?x) (?-u:\b) (?<value> (?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abprs]-|hf_
            |npm_|pypi-|AIza) [A-Za-z0-9_-]{16,} | (?:AKIA|ASIA)[A-Z0-9]{16}
            | eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_.-]{8,} )",
    ),
    ("a password in a URL", r#"://[^ \n/:@'"]*:(?<value>[^ \n/@$'"][^ \n/@]*)@"#),
    (
        "a credential in a header",
        r#"(?ix) (?:authorization:\ *(?:bearer|basic|token)|x-[a-z-]*(?:key|token):|private-token:
            |api-key:|cookie:) \ * (?<value>[^\s$'"{<][^\s'"]{5,})"#,
    ),
    (
        "a password or key in a variable",
        r#"(?x) (?: (?:PASSWORD|PASSWD|SECRET|TOKEN|_PASS|_KEY|APIKEY|CREDENTIALS?) =
              | (?i:password|passwd|secret|token|api_?key|access_key) (?: =["'] | "?\ ?[=:]\ ?["'] )
              | [?&] (?i:password|(?:access_)?token|api_?key|secret) = )
            ["']? (?<value>[^\s$'"`{<(][^\s'"]{3,})"#,
    ),
    (
        "a password or key in an option",
        r#"(?x) --(?:[a-z]+-)*(?:password|passwd|token|secret|api-key)[=\ ]
            (?<value>"[^"$][^"]*" | '[^']+' | [^\s$'"<-]\S*)"#,
    ),
    (
        "a password in an option",
        r#"(?x) (?: curl\ [^\n|;]*?(?:-u|--user)\ ?["']?[^\s:]+: | (?:mysql|mariadb)[^\n|;]*?\ -p
              | (?:sshpass|docker\ login[^\n|;]*?)\ -p\ ? ) ["']? (?<value>[^\s$'"]+)"#,
    ),
];

static COMPILED: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let compile = |(kind, pattern)| (kind, Regex::new(pattern).expect("a valid pattern"));
    PATTERNS.into_iter().map(compile).collect()
});

/// The kind of secret that `text` seems to hold, in words.
pub fn secret(text: &str) -> Option<&'static str> {
    // One pass clears most texts, of which an import may have millions.
    static ANY: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(PATTERNS.map(|(_, pattern)| pattern)).expect("valid patterns")
    });
    if !ANY.is_match(text) {
        return None;
    }
    COMPILED.iter().find(|(_, pattern)| pattern.is_match(text)).map(|(kind, _)| *kind)
}

/// `text` with `…` in place of whatever looks like a secret.
pub fn masked(text: &str) -> String {
    COMPILED.iter().fold(text.to_owned(), |text, (_, pattern)| {
        let hide = |found: &Captures| {
            let whole = found.get_match();
            let value = found.name("value").unwrap_or(whole);
            format!("{}…{}", &text[whole.start()..value.start()], &text[value.end()..whole.end()])
        };
        pattern.replace_all(&text, hide).into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_and_hidden() {
        for (command, value) in [
            ("export DB_PASSWORD=hunter2", "hunter2"),
            ("API_KEY='abcd1234' make", "abcd1234"),
            ("git clone https://me:hunter2@example.com/a.git", "hunter2"),
            ("curl -H 'Authorization: Bearer abcdef123' example.com", "abcdef123"),
            ("curl -s -u me:hunter2 example.com", "hunter2"),
            ("curl example.com/?a=1&token=abcd1234", "abcd1234"),
            ("deploy --auth-token \"two words\"", "words"),
            ("mysql -u root -phunter2", "hunter2"),
            ("echo ghp_0000aaaa0000aaaa0000", "0000aaaa"),
            ("echo '{\"api_key\": \"abcd1234\"}'", "abcd1234"),
            ("echo '-----BEGIN RSA PRIVATE KEY-----\nMIIabc\n-----END'", "MIIabc"),
        ] {
            assert!(secret(command).is_some(), "{command}");
            assert!(!masked(command).contains(value), "{}", masked(command));
        }
    }

    #[test]
    fn talk_of_a_secret_is_not_one() {
        for command in [
            "grep -rn password src",
            "GITHUB_TOKEN=$GH_TOKEN gh pr list",
            "curl -H \"Authorization: Bearer $TOKEN\" http://localhost:8000/a@b",
            "docker login --password-stdin",
            "git checkout task-a-rather-long-branch-name",
            "token = tokens.next()",
        ] {
            assert_eq!(secret(command), None, "{command}");
            assert_eq!(masked(command), command);
        }
    }
}
