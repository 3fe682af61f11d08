//! Order statistics.

pub fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

/// `None` for no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}

/// R's type 7, which is NumPy's default. `share` runs from 0 to 1. `None` for no values.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    (!values.is_empty()).then(|| select(&mut values, share))
}

/// The central part of `values` that holds `confidence` of them. `None` unless both ends are finite.
pub fn percentile_interval(mut values: Vec<f64>, confidence: f64) -> Option<(f64, f64)> {
    values.first()?;
    let tail = (1.0 - confidence) / 2.0;
    let low = select(&mut values, tail);
    let high = select(&mut values, 1.0 - tail);
    (low.is_finite() && high.is_finite()).then_some((low, high))
}

/// A quantile, without sorting all of the values.
fn select(values: &mut [f64], share: f64) -> f64 {
    let place = (values.len() - 1) as f64 * share.clamp(0.0, 1.0);
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "an index")]
    let (_, below, higher) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    if place.fract() == 0.0 {
        return *below;
    }
    let above = higher.iter().copied().min_by(f64::total_cmp).unwrap_or(*below);
    between(*below, above, place.fract())
}

/// The value that is `share` of the way from `low` to `high`.
pub fn between(low: f64, high: f64, share: f64) -> f64 {
    if low == high { low } else { low + (high - low) * share }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_type_7() {
        let values = [40.0, 10.0, 20.0, 30.0];
        assert_eq!(median(values), Some(25.0));
        assert_eq!(quantile(values, 0.25), Some(17.5));
        assert_eq!(quantile(values, 0.0), Some(10.0));
        assert_eq!(quantile(values, 1.0), Some(40.0));
    }

    #[test]
    fn nothing_has_no_median_and_no_interval() {
        assert_eq!(median([]), None);
        assert_eq!(percentile_interval(Vec::new(), 0.95), None);
    }

    #[test]
    fn an_interval_that_reaches_infinity_is_none() {
        assert_eq!(percentile_interval(vec![1.0, 2.0, f64::INFINITY], 0.95), None);
    }
}
