//! The arms that have a sandbox's file: those that a protocol writes, and those of `--runtimes`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{SandboxFile, Session, Wrap, built_in_names};
use crate::model::Isolation;
use crate::protocol::check::Checker;
use crate::protocol::problem::Problem;
use crate::protocol::{Arm, Protocol};

impl Arm {
    pub fn wrap(&self) -> Option<&Wrap> {
        self.sandbox.as_ref()?.wrap()
    }

    pub fn session(&self) -> Option<&Session> {
        self.sandbox.as_ref()?.session()
    }
}

impl Protocol {
    /// The arm in whose sandboxes a wrap runs. Other arms have none.
    pub fn outer_of(&self, arm: &Arm) -> Option<&Arm> {
        arm.wrap()?;
        self.arm(arm.inside.as_deref().unwrap_or(&self.baseline))
    }

    /// Adds an optional arm for each word that is no arm yet, but a built-in sandbox, a sandbox's
    /// file, or `WRAP@ARM`. Gives the words back, each of those as its arm's name.
    /// Every wrap then has a floor.
    pub fn add_sandboxes(&mut self, words: &[String]) -> Result<Vec<String>> {
        let names =
            words.iter().map(|word| self.add_sandbox(word.trim())).collect::<Result<_>>()?;
        self.add_floors()?;
        Ok(names)
    }

    fn add_sandbox(&mut self, word: &str) -> Result<String> {
        let stacked = word.rsplit_once('@').filter(|_| !Path::new(word).is_file());
        let (own, inside) = stacked.map_or((word, None), |(own, outer)| (own, Some(outer)));
        let file = match self.arm(own) {
            Some(_) if inside.is_none() => return Ok(word.into()),
            Some(arm) => arm.sandbox.clone().with_context(|| not_a_wrap(own))?,
            None if SandboxFile::is_path(own) || built_in_names().contains(&own) => {
                SandboxFile::named(own, Path::new(""))?
            }
            None => return Ok(own.into()),
        };
        ensure!(inside.is_none() || file.wrap().is_some(), not_a_wrap(own));

        let mut name = match SandboxFile::is_path(own) {
            true => Path::new(own).file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            false => own.to_owned(),
        };
        let inside = inside.map(|outer| self.add_sandbox(outer)).transpose()?;
        if let Some(outer) = &inside {
            name += &format!("-in-{outer}");
        }
        if let Some(earlier) = self.arm(&name) {
            ensure!(
                earlier.sandbox.as_ref() == Some(&file) && earlier.inside == inside,
                "{word} would be called {name}, as another arm is; rename the file"
            );
            return Ok(name);
        }
        let outer = self.arm(inside.as_deref().unwrap_or(&self.baseline));
        let isolation = usual_isolation(&file, outer.map(|outer| outer.isolation));
        let arm = json!({"name": name, "isolation": isolation, "optional": true});
        self.arms.push(Arm { sandbox: Some(file), inside, ..serde_json::from_value(arm)? });
        self.validate()?;
        Ok(name)
    }
}

fn not_a_wrap(word: &str) -> String {
    format!("{word} is no wrap, so it cannot run inside another arm; `bench sandbox list` has some")
}

/// What a sandbox's arm has where it writes none. A wrap runs on the kernel of its `outer` arm.
fn usual_isolation(file: &SandboxFile, outer: Option<Isolation>) -> Isolation {
    file.session().map_or(outer, |session| session.isolation).unwrap_or(Isolation::Namespaces)
}

/// Puts each file in place of its name among a protocol's values, and fills in its arm's isolation.
pub fn resolve(values: &mut Value, root: &Path) -> Result<(), Problem> {
    let baseline = values["baseline"].clone();
    let Some(arms) = values["arms"].as_array_mut() else { return Ok(()) };
    let mut files = Vec::new();
    for (index, arm) in arms.iter().enumerate().filter(|(_, arm)| !arm["sandbox"].is_null()) {
        let problem = |message: String| Problem::new(format!("/arms/{index}/sandbox"), message);
        let word = arm["sandbox"].as_str().ok_or_else(|| {
            problem("must be a built-in sandbox's name or a file's path, in quotes".into())
        })?;
        let file = SandboxFile::named(word, root).map_err(|error| problem(format!("{error:#}")))?;
        files.push((index, file));
    }
    // Sessions come first, since a wrap may be inside one.
    files.sort_by_key(|(_, file)| file.wrap().is_some());
    for (index, file) in files {
        let inside = arms[index].get("inside").unwrap_or(&baseline);
        let outer = arms.iter().find(|arm| arm["name"] == *inside);
        let outer = outer.and_then(|arm| serde_json::from_value(arm["isolation"].clone()).ok());
        let arm = &mut arms[index];
        if arm["isolation"].is_null() {
            arm["isolation"] = json!(usual_isolation(&file, outer));
        }
        arm["sandbox"] = json!(file);
    }
    Ok(())
}

/// `sandbox` and `inside`, and the keys that have no meaning beside them.
pub fn check_arm(check: &mut Checker, arm: &Arm, protocol: &Protocol) {
    check.require(
        arm.inside.is_none() || arm.wrap().is_some(),
        "inside",
        "is only for an arm whose `sandbox` is a wrap; remove it",
    );
    let Some(file) = &arm.sandbox else { return };
    // A run folder's copy has not been through the reader.
    if let Some(problem) = file.problems().first() {
        check.fail("sandbox", problem.describe(&json!(file)));
    }
    for (key, is_written) in [
        ("runtime", arm.runtime.is_some()),
        ("path", arm.path.is_some()),
        ("args", !arm.args.is_empty()),
        ("kata_config", arm.kata_config.is_some()),
    ] {
        check.require(
            !is_written,
            key,
            "is for a runtime, and this arm has a `sandbox`; remove it",
        );
    }
    if file.wrap().is_none() {
        return;
    }
    if let Some(inside) = &arm.inside {
        let names: Vec<_> = protocol.arms.iter().map(|arm| arm.name.as_str()).collect();
        check.one_of("inside", "arm", inside, &names);
    }
    let Some(outer) = protocol.outer_of(arm) else { return };
    let name = &outer.name;
    check.require(
        outer.wrap().is_none(),
        "inside",
        format!("would be `{name}`, which is a wrap; name an arm that makes sandboxes of its own"),
    );
    check.require(
        outer.isolation == arm.isolation,
        "isolation",
        format!("differs from that of `{name}`, in which the wrap runs; remove it"),
    );
}
