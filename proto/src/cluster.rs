//! The rules for Grid Engine and Slurm that the agent and `recommend` share, so that both give a
//! task the same id and read its sizes alike.

use crate::{
    identity::{Name, ProfileId, ScheduledTask, ShortName, Workload},
    profile::Profile,
    units::Bytes,
};

/// The scheduler of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    GridEngine,
    Slurm,
}

impl Scheduler {
    /// Returns the scheduler's name as it appears in profiles and in JSON output.
    pub const fn platform(self) -> &'static str {
        match self {
            Self::GridEngine => "grid-engine",
            Self::Slurm => "slurm",
        }
    }

    /// Returns the scheduler that ran a task, if the task was a cluster's job.
    pub fn of(run: &Profile) -> Option<Self> {
        let mut all = [Self::GridEngine, Self::Slurm].into_iter();
        all.find(|scheduler| scheduler.platform() == run.platform.as_str())
    }
}

/// A job or an array task, described by the facts that are known both on its host and in the
/// scheduler's accounting.
#[derive(Clone, Debug)]
pub struct ClusterTask {
    pub scheduler: Scheduler,
    /// The job number. For an array task it is the number of the whole array.
    pub job: u64,
    pub array_index: Option<u64>,
    /// The submission time in seconds since 1970, which tells apart two jobs with the same number
    /// after the numbers have wrapped round. Slurm does not tell a job its submission time, so a
    /// store tells such jobs apart by their names, users, clusters and start times.
    pub submitted_at_s: Option<i64>,
    pub name: String,
    pub owner: String,
}

impl ClusterTask {
    /// Returns a profile that holds the task's identity and no measurements. `part` names the
    /// container or node that was measured, and is empty for the whole task.
    pub fn profile(&self, scope: Option<&str>, part: &str) -> Profile {
        let platform = self.scheduler.platform();
        let index = self.array_index.map(|index| index.to_string());
        let disambiguator = match self.scheduler {
            Scheduler::GridEngine => self.submitted_at_s.unwrap_or_default().to_string(),
            Scheduler::Slurm => self.name.clone(),
        };
        let id = ProfileId::scheduled(ScheduledTask {
            platform,
            // The job number is padded, so that ids sort in the order of submission.
            job: &format!("{:010}@{disambiguator}", self.job),
            task: index.as_deref().unwrap_or_default(),
            part,
            ..ScheduledTask::default()
        });
        Profile {
            id,
            workload: Workload::named(scope.or(Some(&self.owner)), &self.name),
            platform: Name::fit(platform),
            user: (!self.owner.is_empty()).then(|| Name::fit(&self.owner)),
            job_id: Some(Name::fit(&self.job.to_string())),
            task_id: index.as_deref().map(Name::fit),
            ..Profile::default()
        }
    }
}

/// Returns the account that a Grid Engine job is charged to. That is its project, which the site
/// controls, or else the free text that `-A` gave.
pub fn grid_engine_account(project: &str, account: &str) -> Option<ShortName> {
    // Grid Engine writes these words for a job that names no project or no account.
    let is_given = |name: &&str| !matches!(*name, "" | "NONE" | "none" | "sge");
    [project, account].into_iter().find(is_given).map(Name::fit)
}

/// Parses a Grid Engine timestamp into seconds since 1970. Variants of Grid Engine count seconds,
/// milliseconds or microseconds, so the first unit that gives a plausible year is used.
pub fn grid_engine_seconds(text: &str) -> Option<i64> {
    const YEAR_5000: i64 = 100_000_000_000;
    let count: i64 = text.parse().ok()?;
    if count < 0 {
        return None;
    }
    for units_per_second in [1, 1000, 1_000_000] {
        let seconds = count / units_per_second;
        if seconds < YEAR_5000 {
            return Some(seconds);
        }
    }
    None
}

/// Parses a Grid Engine size. The suffixes `k m g t` are powers of 1000, `K M G T` are powers of
/// 1024, and a bare number is in bytes. Returns `None` for `INFINITY` and for invalid text.
pub fn grid_engine_size(text: &str) -> Option<Bytes> {
    let (number, multiplier) = match suffix_multiplier(text.chars().last()?) {
        Some(multiplier) => (&text[..text.len() - 1], multiplier),
        None => (text, 1.0),
    };
    Some(Bytes((parse_c_number(number)? * multiplier) as u64))
}

fn suffix_multiplier(suffix: char) -> Option<f64> {
    let exponent = match suffix.to_ascii_lowercase() {
        'k' => 1,
        'm' => 2,
        'g' => 3,
        't' => 4,
        _ => return None,
    };
    let base: f64 = if suffix.is_ascii_lowercase() {
        1000.0
    } else {
        1024.0
    };
    Some(base.powi(exponent))
}

/// Parses a non-negative number as C writes it: hexadecimal after `0x`, octal for an integer with a
/// leading zero, and otherwise decimal.
fn parse_c_number(text: &str) -> Option<f64> {
    if let Some(digits) = text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        return Some(u64::from_str_radix(digits, 16).ok()? as f64);
    }
    if text.starts_with('0') && !text.contains(['.', 'e', 'E']) {
        return Some(u64::from_str_radix(text, 8).ok()? as f64);
    }
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && number >= 0.0 => Some(number),
        _ => None,
    }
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
