//! How many tasks a script's job has, and how long each may take.

use snugfit_proto::Millis;

use super::Directives;

/// Of a list such as `1-100:2,200%10`.
pub(super) fn array_size(directives: &Directives) -> Option<u32> {
    let list = directives
        .get("-t")
        .or(directives.get("--array"))?
        .text
        .split('%')
        .next()?;
    list.split(',').try_fold(0_u32, |sum, item| {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let steps = last
            .parse::<u32>()
            .ok()?
            .checked_sub(first.parse().ok()?)?
            .checked_div(step.parse().ok()?)?;
        Some(sum.saturating_add(steps).saturating_add(1))
    })
}

/// A bare number is seconds to Grid Engine and minutes to Slurm.
pub(super) fn time_limit(directives: &Directives) -> Option<Millis> {
    const DAY: [f64; 4] = [86_400.0, 3600.0, 60.0, 1.0];
    let (text, is_slurms) = match directives.get("--time") {
        Some(time) => (&time.text, true),
        None => (&directives.get("h_rt")?.text, false),
    };
    let parts: Vec<_> = text.split(['-', ':']).collect();
    let units = match parts.len() {
        _ if text.contains('-') => &DAY[..],
        1 if !is_slurms => &DAY[3..],
        1 | 2 => &DAY[2..],
        _ => &DAY[1..],
    };
    let part = |(count, unit): (&str, &f64)| {
        Some(if count.is_empty() {
            0.0
        } else {
            count.parse::<f64>().ok()? * unit
        })
    };
    let seconds: Option<f64> = parts.into_iter().zip(units).map(part).sum();
    seconds.filter(|&seconds| seconds > 0.0).map(Millis::from)
}
