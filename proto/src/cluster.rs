//! What the agent and `recommend` must agree on about Grid Engine and Slurm.

use crate::{Bytes, Name, Profile, ProfileId, ScheduledTask, Workload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    GridEngine,
    Slurm,
}

impl Scheduler {
    /// As in profiles and in JSON output.
    pub const fn platform(self) -> &'static str {
        match self {
            Self::GridEngine => "grid-engine",
            Self::Slurm => "slurm",
        }
    }
}

/// A job or an array task, in the terms that both its host and the accounting know.
#[derive(Clone, Debug)]
pub struct ClusterTask {
    pub scheduler: Scheduler,
    /// For an array task, the array's.
    pub job: u64,
    pub array_index: Option<u64>,
    /// Tells apart jobs whose number has wrapped round. Slurm does not tell a job its own, so
    /// there only the name does.
    pub submitted_at_s: Option<i64>,
    pub name: String,
    pub owner: String,
}

impl ClusterTask {
    /// A profile that holds the names and nothing else. `part` is empty for the whole task.
    pub fn profile(&self, scope: Option<&str>, part: &str) -> Profile {
        let platform = self.scheduler.platform();
        let index = self.array_index.map(|index| index.to_string());
        let era = match self.scheduler {
            Scheduler::GridEngine => self.submitted_at_s.unwrap_or_default().to_string(),
            Scheduler::Slurm => self.name.clone(),
        };
        let id = ProfileId::scheduled(ScheduledTask {
            platform,
            // Padded, so that ids sort as the jobs were submitted.
            job: &format!("{:010}@{era}", self.job),
            task: index.as_deref().unwrap_or_default(),
            part,
            ..ScheduledTask::default()
        });
        Profile {
            id,
            workload: Workload::named(scope.or(Some(&self.owner)), &self.name),
            platform: Name::fit(platform),
            job_id: Some(Name::fit(&self.job.to_string())),
            task_id: index.as_deref().map(Name::fit),
            ..Profile::default()
        }
    }
}

/// Grid Engine counts seconds, milliseconds or microseconds since 1970, by its make.
pub fn grid_engine_seconds(text: &str) -> Option<i64> {
    const YEAR_5000: i64 = 100_000_000_000;
    let count: i64 = text.parse().ok().filter(|&count| count >= 0)?;
    [1, 1000, 1_000_000]
        .map(|unit| count / unit)
        .into_iter()
        .find(|&time| time < YEAR_5000)
}

/// `k m g t` are powers of 1000 and `K M G T` of 1024. A bare number is bytes, and numbers are
/// written as in C. `INFINITY` is no size.
pub fn grid_engine_size(text: &str) -> Option<Bytes> {
    let unit = |letters: &str, base: f64| {
        letters
            .find(text.chars().last()?)
            .map(|index| base.powi(index as i32 + 1))
    };
    let (number, unit) = match unit("kmgt", 1000.0).or(unit("KMGT", 1024.0)) {
        Some(unit) => (&text[..text.len() - 1], unit),
        None => (text, 1.0),
    };
    let in_base = |digits, base| Some(u64::from_str_radix(digits, base).ok()? as f64);
    let count = match number.strip_prefix("0x").or(number.strip_prefix("0X")) {
        Some(digits) => in_base(digits, 16)?,
        None if number.starts_with('0') && !number.contains(['.', 'e', 'E']) => in_base(number, 8)?,
        None => number
            .parse()
            .ok()
            .filter(|count: &f64| count.is_finite() && *count >= 0.0)?,
    };
    Some(Bytes((count * unit) as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_grid_engine_reads_them() {
        let sizes = [
            ("1G", 1 << 30),
            ("1g", 1_000_000_000),
            ("100000K", 102_400_000),
            ("4000", 4000),
            ("1.5G", 3 << 29),
            (".5G", 1 << 29),
            ("0.5G", 1 << 29),
            ("1e8", 100_000_000),
            ("0x10000000", 1 << 28),
            ("0100M", 64 << 20),
            ("0", 0),
        ];
        for (text, bytes) in sizes {
            assert_eq!(grid_engine_size(text), Some(Bytes(bytes)), "{text}");
        }
        for text in [
            "1GB", "1Gb", "1GiB", "INFINITY", "", "G", "-1G", "nan", "1é",
        ] {
            assert_eq!(grid_engine_size(text), None, "{text}");
        }
    }
}
