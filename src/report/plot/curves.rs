//! Points on two axes: samples in time order, and curves.

use itertools::Itertools;

use super::MOST_POINTS;
use super::canvas::{Anchor, Canvas, KEY, LINE, Point, fit, text_width};
use super::scale::Scale;
use crate::base::units::Unit;

const HEIGHT: f64 = 180.0;

pub fn draw(
    canvas: &mut Canvas,
    x_title: &str,
    unit: Unit,
    series: &[(String, Vec<Point>)],
    joined: bool,
) {
    let places = canvas.flow(series.iter().map(|(arm, _)| KEY + text_width(arm)));
    for ((arm, _), place) in series.iter().zip(places) {
        canvas.key(arm, place, canvas.width());
    }

    let points = || series.iter().flat_map(|(_, points)| points);
    let middle = canvas.row(HEIGHT + LINE);
    let (values, pixels) = (points().map(|p| p.1), [middle + HEIGHT / 2.0, middle - HEIGHT / 2.0]);
    let vertical = match joined {
        false => Scale::for_samples(unit, values, pixels),
        true => Scale::linear(unit, values, pixels),
    };
    let labels = vertical.ticks().map(|(_, label)| text_width(label)).fold(0.0, f64::max);
    let left = canvas.left + labels.min(canvas.width() / 3.0) + 8.0;
    for (y, label) in vertical.ticks() {
        canvas.line("grid", &[(left, y), (canvas.right, y)]);
        canvas.text("quiet", Anchor::End, (left - 6.0, y), label);
    }
    let x_unit = if points().all(|p| p.0.fract() == 0.0) { Unit::Count } else { Unit::Unknown };
    let horizontal = Scale::linear(x_unit, points().map(|p| p.0), [left, canvas.right]);
    canvas.grid(&horizontal, middle, HEIGHT / 2.0);

    for (arm, points) in series {
        let shown = extremes(points).into_iter();
        let shown = shown.map(|(x, y)| (horizontal.at(x), vertical.at(y))).collect_vec();
        if joined {
            canvas.line(&format!("{} thick", canvas.palette.colour(arm)), &shown);
        }
        canvas.markers(arm, &shown);
    }

    canvas.axis(&horizontal);
    let place = (f64::midpoint(left, canvas.right), canvas.row(LINE));
    canvas.text("quiet", Anchor::Middle, place, &fit(x_title, canvas.right - left));
    let mut notes = Vec::from_iter(vertical.log.then(|| "Log scale.".to_owned()));
    if series.iter().any(|(_, points)| points.len() > MOST_POINTS) {
        notes.push("Only local highs and lows are drawn.".to_owned());
    }
    canvas.phrases(&notes);
}

/// All points, or the lowest and the highest of each stretch, so that no spike is lost.
fn extremes(points: &[Point]) -> Vec<Point> {
    let mut points = points.iter().copied().filter(|(x, y)| (x + y).is_finite()).collect_vec();
    if points.len() > MOST_POINTS {
        points = points
            .chunks(points.len().div_ceil(MOST_POINTS / 2))
            .filter_map(|part| part.iter().minmax_by(|a, b| a.1.total_cmp(&b.1)).into_option())
            .flat_map(|(low, high)| [*low, *high])
            .collect();
    }
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thinning_keeps_a_lone_spike() {
        let mut points = (0..5000).map(|x| (f64::from(x), 1.0)).collect_vec();
        points[1234].1 = 9.0;
        let shown = extremes(&points);
        assert!(shown.len() <= MOST_POINTS && shown.contains(&(1234.0, 9.0)));
    }
}
