//! This module draws charts that take one line of text.

use snugfit_proto::{GpuUse, Timeline};

use super::values::{cores, or_dash};

const SPARKLINE_BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MAX_SPARKLINE_WIDTH: usize = 40;

/// Returns a row of cells for a run's memory over time, and one for its CPU use.
pub(super) fn timeline_rows(timeline: &Timeline) -> [Vec<String>; 2] {
    let memory: Vec<_> = timeline.memory.iter().map(|size| size.gib()).collect();
    let cpu: Vec<_> = timeline.cpu.iter().copied().map(f64::from).collect();
    [
        vec![
            "  memory".into(),
            sparkline(&memory),
            format!("to {}", or_dash(timeline.memory.iter().max())),
        ],
        vec![
            "  CPUs".into(),
            sparkline(&cpu),
            format!("to {}", cores(timeline.cpu.iter().copied().max())),
        ],
    ]
}

/// Returns a row of cells for the utilisation of a run's GPUs over time, if it used any.
pub(super) fn gpu_row(gpu: &GpuUse) -> Option<Vec<String>> {
    let highest = gpu.watched.and(gpu.busy_percent.iter().max())?;
    let busy = Vec::from_iter(gpu.busy_percent.iter().copied().map(f64::from));
    Some(vec![
        "  GPU busy".into(),
        sparkline(&busy),
        format!("to {highest}%"),
    ])
}

/// Draws `values` on a scale from zero to the highest of them. If there are too many values for
/// one line, each bar shows the highest of several neighbours.
pub(super) fn sparkline(values: &[f64]) -> String {
    let highest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let top = highest(values);
    let top_level = (SPARKLINE_BARS.len() - 1) as f64;
    let values_per_bar = values.len().div_ceil(MAX_SPARKLINE_WIDTH).max(1);
    let mut line = String::new();
    for neighbours in values.chunks(values_per_bar) {
        let level = (highest(neighbours) / top * top_level).round() as usize;
        line.push(SPARKLINE_BARS[level]);
    }
    line
}
