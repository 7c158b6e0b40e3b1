//! Finds the processes that have started on the machine.

use std::{cell::LazyCell, mem};

use nix::unistd::Pid;

use super::{
    file::{CounterFile, numbered_entries},
    process::Process,
    root::Kernel,
};

/// Up to this many new process ids are tried one by one, which costs less than listing /proc.
const MAX_IDS_TO_TRY: i32 = 200;

/// Reports each process on the machine once, beginning with those that already run.
pub(crate) struct ProcessScanner {
    kernel: Kernel,
    /// The file `/proc/loadavg`, whose last word is the newest id of any process or thread.
    loadavg: Option<CounterFile>,
    /// The newest id at the previous scan.
    newest_id: Option<i32>,
    /// The ids that the previous scan found and the next scan will report.
    pending_ids: Vec<i32>,
}

impl ProcessScanner {
    pub(crate) fn new(kernel: &Kernel) -> Self {
        Self {
            kernel: kernel.clone(),
            loadavg: CounterFile::open(kernel.path("/proc/loadavg")),
            newest_id: None,
            pending_ids: Vec::new(),
        }
    }

    /// Returns the processes that were new at the previous scan and still exist.
    ///
    /// The delay of one scan gives each process time to `exec` its own program, and lets
    /// short-lived processes exit without being read.
    pub(crate) fn scan(&mut self) -> Vec<Process> {
        let new_ids = self.find_new_ids();
        let agent = LazyCell::new(Pid::this);
        mem::replace(&mut self.pending_ids, new_ids)
            .into_iter()
            .map(Pid::from_raw)
            .filter(|&pid| pid != *agent)
            .filter_map(|pid| self.kernel.process(pid).identity())
            .collect()
    }

    fn find_new_ids(&mut self) -> Vec<i32> {
        let previous = self.newest_id;
        self.newest_id = self.read_newest_id();
        let all_ids = || numbered_entries(&self.kernel.path("/proc"));
        let (Some(previous), Some(newest)) = (previous, self.newest_id) else {
            return all_ids().collect();
        };
        let have_ids_wrapped = newest < previous;
        if have_ids_wrapped {
            all_ids()
                .filter(|&id| id > previous || id <= newest)
                .collect()
        } else if newest - previous <= MAX_IDS_TO_TRY {
            (previous + 1..=newest).collect()
        } else {
            all_ids()
                .filter(|&id| id > previous && id <= newest)
                .collect()
        }
    }

    fn read_newest_id(&self) -> Option<i32> {
        let text = self.loadavg.as_ref()?.read()?;
        text.trim().rsplit(' ').next()?.parse().ok()
    }
}
