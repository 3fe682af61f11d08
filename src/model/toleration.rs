//! `--tolerate`: a taint of a Kubernetes node that our pods may ignore, as `kubectl taint` writes it.

use std::fmt;
use std::str::FromStr;

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(Clone, Debug, PartialEq)]
pub struct Toleration {
    pub key: String,
    /// `None` matches every value.
    pub value: Option<String>,
    /// `None` matches every effect.
    pub effect: Option<String>,
}

impl FromStr for Toleration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (taint, effect) = split(text.trim(), ':');
        let (key, value) = split(taint, '=');
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_key = key.starts_with(|c: char| c.is_ascii_alphanumeric())
            && key.chars().all(|c| is_plain(c) || c == '/');
        if !is_key || !value.unwrap_or_default().chars().all(is_plain) {
            return Err("write a taint as KEY[=VALUE][:EFFECT], such as pool=ci:NoSchedule".into());
        }
        if effect.is_some_and(|effect| !EFFECTS.contains(&effect)) {
            return Err(format!("a taint's effect is one of {}", EFFECTS.join(", ")));
        }
        Ok(Self {
            key: key.to_owned(),
            value: value.map(str::to_owned),
            effect: effect.map(str::to_owned),
        })
    }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)?;
        if let Some(value) = &self.value {
            write!(f, "={value}")?;
        }
        if let Some(effect) = &self.effect {
            write!(f, ":{effect}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_taint_is_read_and_written_back() {
        for text in ["a", "a=", "a=b", "a:NoExecute", "sandbox.gke.io/runtime=gvisor:NoSchedule"] {
            assert_eq!(text.parse::<Toleration>().unwrap().to_string(), text);
        }
        let Toleration { key, value, effect } = "a=b:NoSchedule".parse().unwrap();
        assert_eq!([key, value.unwrap(), effect.unwrap()], ["a", "b", "NoSchedule"]);
    }

    /// Kubernetes takes an empty key for every taint, those of a node that is shutting down too.
    #[test]
    fn what_is_no_taint_never_tolerates_all() {
        for text in ["", " ", ":NoSchedule", "=b", "a=b=c", "a:noschedule", "a b", "a:", "*"] {
            assert!(text.parse::<Toleration>().is_err(), "{text:?}");
        }
    }
}
