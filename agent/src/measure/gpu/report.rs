//! Parses what `nvidia-smi -q -d MEMORY,UTILIZATION,PIDS` prints.

use std::mem;

use nix::unistd::Pid;
use snugfit_proto::Bytes;

/// One GPU in one report. A value that the driver gives as `N/A` is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Device {
    pub(super) total: Option<Bytes>,
    pub(super) used: Option<Bytes>,
    pub(super) busy_percent: Option<u8>,
    pub(super) processes: Vec<(Pid, Option<Bytes>)>,
}

/// Collects lines into reports.
#[derive(Default)]
pub(super) struct Parser {
    attached: Option<usize>,
    devices: Vec<Device>,
    /// The title of the section of the last device that is being read.
    section: String,
}

impl Parser {
    /// Takes in one line. Returns the devices if the line has completed a report.
    pub(super) fn read(&mut self, line: &str) -> Option<Vec<Device>> {
        /// A device's sections are indented by this many spaces, and their values by more.
        const SECTION_INDENT: usize = 4;
        const MAX_ITEMS: usize = 1024;
        let (key, value) = line.split_once(" : ").unwrap_or((line, ""));
        let indent = key.len() - key.trim_start().len();
        let (key, number) = (
            key.trim(),
            value.split(' ').next().unwrap_or_default().trim(),
        );
        if key.is_empty() {
            let is_complete =
                self.attached == Some(self.devices.len()) && self.section == "Processes";
            return is_complete.then(|| mem::take(self).devices);
        } else if indent == 0 && key == "Attached GPUs" {
            // A report whose end was not recognised is complete once the next one starts.
            let next = Self {
                attached: number.parse().ok(),
                ..Self::default()
            };
            return Some(mem::replace(self, next).devices).filter(|devices| !devices.is_empty());
        } else if indent == 0 && key.starts_with("GPU ") && self.devices.len() < MAX_ITEMS {
            self.devices.push(Device::default());
            self.section.clear();
        } else if indent == SECTION_INDENT {
            self.section = key.into();
        }
        let device = self.devices.last_mut()?;
        let size = number.parse::<u32>().ok().map(|mib| Bytes::mib(mib.into()));
        match (self.section.as_str(), key) {
            ("FB Memory Usage", "Total") => device.total = size,
            ("FB Memory Usage", "Used") => device.used = size,
            ("Utilization", "Gpu" | "GPU") => {
                device.busy_percent = number.parse().ok().filter(|&it| it <= 100)
            }
            ("Processes", "Process ID") if device.processes.len() < MAX_ITEMS => {
                device
                    .processes
                    .push((Pid::from_raw(number.parse().ok()?), None));
            }
            ("Processes", "Used GPU Memory") => device.processes.last_mut()?.1 = size,
            _ => {}
        }
        None
    }
}
