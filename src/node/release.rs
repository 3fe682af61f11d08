//! A runtime's version, and when that was released.

use std::path::Path;
use std::process::{Command, Stdio};

use jiff::civil::Date;
use regex::regex;

/// The dates of each runc series, by patch number, from its change log.
const RUNC: &[(&str, &str)] = &[
    ("1.0", "20210622 20210716 20210716 20211206"),
    (
        "1.1",
        "20220114 20220328 20220511 20220609 20220824 20230329 20230411 20230426 \
         20230720 20230810 20231031 20240101 20240131 20240613 20240903 20241007",
    ),
    (
        "1.2",
        "20241022 20241101 20241115 20241212 20250107 20250213 20250317 20250905 20251105 20251127",
    ),
    ("1.3", "20250430 20250905 20251002 20251105 20251127 20260317 20260613"),
    ("1.4", "20251127 20260312 20260402 20260613"),
    ("1.5", "20260619"),
];

/// The first line of `PROGRAM --version`.
pub(super) fn version(program: &Path) -> Option<String> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output().ok()?;
    let line = String::from_utf8_lossy(&output.stdout).lines().next()?.trim().to_owned();
    output.status.success().then_some(line)
}

/// gVisor's versions are dates. Those of other runtimes than runc tell nothing.
pub(super) fn date(version: &str) -> Option<Date> {
    let pattern = regex!(
        r"^runsc version \D*(?:0\.0~)?(?<date>20\d{6})|^runc version (?<series>\d+\.\d+)\.(?<patch>\d+)"
    );
    let found = pattern.captures(version)?;
    let digits = match found.name("date") {
        Some(date) => date.as_str(),
        None => {
            let (_, dates) = RUNC.iter().find(|(series, _)| *series == &found["series"])?;
            dates.split_whitespace().nth(found["patch"].parse().ok()?)?
        }
    };
    digits.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_date_is_known_or_absent_and_never_guessed() {
        for (version, expected) in [
            ("runsc version release-20260406.0", Some("2026-04-06")),
            ("runsc version 0.0~20240729.0", Some("2024-07-29")),
            ("runc version 1.1.5+ds1", Some("2023-03-29")),
            ("runc version 1.1.15", Some("2024-10-07")),
            ("runc version 1.4.99", None),
            ("runsc version VERSION_MISSING", None),
            ("crun version 1.8.1", None),
        ] {
            assert_eq!(
                date(version).map(|date| date.to_string()).as_deref(),
                expected,
                "{version}"
            );
        }
    }
}
