//! What one trace, or one list of steps, took from the host between its start and its end.
//!
//! Samples store these, and `bench capacity` plans a node from them.

use serde::{Deserialize, Serialize};

/// One pass through a trace or a list of steps. What was not measured is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Session {
    /// On the host's clock, with replayed pauses and waits for background commands.
    pub seconds: f64,
    pub cpu_seconds: Option<f64>,
    /// What the engine's daemons used meanwhile, which is not in `cpu_seconds`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub engine_cpu_seconds: Option<f64>,
    pub footprint: Option<Profile>,
}

/// A footprint over time. Sizes are bytes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub peak: f64,
    /// The most processes and threads that the host ran for it at once.
    pub tasks: Option<u32>,
    /// Sizes, each with the seconds that it lasted. Those that are near each other are merged.
    pub levels: Vec<(f64, f64)>,
    /// Sizes between steps, each with its share of the agent's pauses.
    pub resting: Vec<(f64, f64)>,
    /// Seconds since the start, each with a size: the highs and lows, for a plot.
    pub curve: Vec<(f64, f64)>,
}

impl Session {
    /// The highest footprint of any of the sessions, or `None` unless all have a footprint.
    pub fn peak_of(sessions: &[Self]) -> Option<f64> {
        profiles(sessions)?.iter().map(|profile| profile.peak).reduce(f64::max)
    }

    /// The mean footprint over the time of all the sessions, or `None` unless all have a footprint.
    pub fn mean_of(sessions: &[Self]) -> Option<f64> {
        let levels = profiles(sessions)?.into_iter().flat_map(|profile| &profile.levels);
        let seconds: f64 = levels.clone().map(|(_, seconds)| seconds).sum();
        let held: f64 = levels.map(|(bytes, seconds)| bytes * seconds).sum();
        (seconds > 0.0).then(|| held / seconds)
    }

    /// Every time and size in it.
    pub fn figures(&self) -> Vec<f64> {
        let mut figures = vec![self.seconds];
        figures.extend(self.cpu_seconds);
        if let Some(Profile { peak, levels, resting, curve, .. }) = &self.footprint {
            figures.push(*peak);
            for (first, second) in levels.iter().chain(resting).chain(curve) {
                figures.extend([*first, *second]);
            }
        }
        figures
    }
}

fn profiles(sessions: &[Session]) -> Option<Vec<&Profile>> {
    sessions.iter().map(|session| session.footprint.as_ref()).collect()
}
