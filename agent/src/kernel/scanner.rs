//! Finds the processes that have started on the machine.

use std::{cell::LazyCell, collections::HashSet, mem, time::Duration};

use nix::unistd::Pid;

use super::{
    file::{CounterFile, numbered_entries},
    process::Process,
    root::Kernel,
};

/// A process gets at least this long to `exec` its own program before it is reported.
const SETTLING_TIME: Duration = Duration::from_millis(250);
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

    /// Returns the longest time until the next scan that still reports each process before it is
    /// twice as old as [`SETTLING_TIME`].
    pub(crate) fn interval(&self) -> Duration {
        if self.pending_ids.is_empty() {
            SETTLING_TIME * 2
        } else {
            SETTLING_TIME
        }
    }

    /// Returns the processes that were new at the previous scan and still exist.
    ///
    /// The delay of one scan gives each process time to `exec` its own program, and lets
    /// short-lived processes exit without being read. After a longer interval, a new process that
    /// is old enough is returned at once.
    pub(crate) fn scan(&mut self) -> Vec<Process> {
        let new_ids = self.find_new_ids();
        let settled_ids = mem::replace(&mut self.pending_ids, new_ids);
        if !settled_ids.is_empty() {
            return self.read(&settled_ids);
        }
        let mut settled = self.read(&self.pending_ids);
        settled.retain(|process| process.started().elapsed() >= SETTLING_TIME);
        let reported: HashSet<i32> = settled.iter().map(|process| process.pid.as_raw()).collect();
        self.pending_ids.retain(|id| !reported.contains(id));
        settled
    }

    fn read(&self, ids: &[i32]) -> Vec<Process> {
        let agent = LazyCell::new(Pid::this);
        ids.iter()
            .map(|&id| Pid::from_raw(id))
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
