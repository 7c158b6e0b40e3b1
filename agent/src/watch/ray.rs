//! A Ray node's busy periods, each of which is one task.

use std::time::{Duration, Instant};

use nix::unistd::Pid;
use snugfit_proto::{Bytes, MilliCpu, Outcome};

use super::{Grid, Reporter, watched::Watched};
use crate::{
    discover::{RayFlags, RayNode},
    measure::{Probe, Roots},
};

const TICK: Duration = Duration::from_millis(250);
/// Tasks too brief to be seen by their titles still show as this much use.
const BUSY_CPU: MilliCpu = MilliCpu(500);

pub(super) struct RayWatch<'a> {
    flags: &'a RayFlags,
    scope: Option<&'a str>,
    node: RayNode,
    /// Follows the node's processes whether or not it is busy.
    lookout: Probe,
    last_look: Instant,
    pub(super) next_look: Instant,
    period: Option<Period>,
}

struct Period {
    watched: Watched,
    last_busy: Instant,
    was_at_work: bool,
    limit: Option<Bytes>,
    reached_threshold: bool,
}

impl<'a> RayWatch<'a> {
    pub(super) fn new(node: RayNode, flags: &'a RayFlags, scope: Option<&'a str>) -> Self {
        let (mut lookout, now) = (Probe::of_ray_node(node.main.pid, None), Instant::now());
        lookout.adopt(node.main.pid);
        lookout.sample(&Roots::Adopted, true);
        Self {
            flags,
            scope,
            node,
            lookout,
            last_look: now,
            next_look: now + TICK,
            period: None,
        }
    }

    pub(super) fn add(&mut self, found: RayNode, reporter: &mut Reporter) {
        let pid = found.main.pid;
        if found
            .raylet()
            .is_some_and(|raylet| self.node.raylet() != Some(raylet))
        {
            // Ray was started anew, and maybe under another name.
            if self.node.raylet().is_some() {
                self.end(reporter, true);
            }
            self.node = found;
        }
        self.lookout.adopt(pid);
        if let Some(period) = &mut self.period {
            period.watched.adopt(pid, || None);
        }
    }

    /// False once all of Ray's processes have gone.
    pub(super) fn look(&mut self, now: Instant, grid: Grid, reporter: &mut Reporter) -> bool {
        let cpu_before = self.lookout.cpu_time();
        self.lookout.sample(&Roots::Adopted, true);
        let processes: Vec<Pid> = self.lookout.processes().collect();
        let rate = MilliCpu::rate(self.lookout.cpu_time() - cpu_before, now - self.last_look);
        (self.last_look, self.next_look) = (now, grid.next(now, TICK));
        let is_at_work = processes.iter().any(|&pid| RayNode::is_at_work(pid));
        // Ray's own start takes CPU too, and a period of only that would read as a tiny success.
        if is_at_work && self.period.is_none() {
            self.period = Some(self.begin(&processes, now));
        }
        if let Some(period) = &mut self.period {
            period.last_busy = if is_at_work || rate >= BUSY_CPU {
                now
            } else {
                period.last_busy
            };
            period.watched.sample(now, grid);
            let was_at_threshold = period.reached_threshold;
            period.reached_threshold |= self
                .node
                .is_at_kill_threshold(period.watched.need(), period.limit);
            let was_at_work = std::mem::replace(&mut period.was_at_work, is_at_work);
            if processes.is_empty() || now - period.last_busy >= self.flags.idle() {
                self.end(reporter, processes.is_empty() && was_at_work);
            } else if period.watched.is_due_for_checkpoint(now)
                || period.reached_threshold != was_at_threshold
            {
                self.report(reporter, false);
            }
        }
        !processes.is_empty()
    }

    fn begin(&self, processes: &[Pid], now: Instant) -> Period {
        let mut probe = Probe::of_ray_node(self.node.main.pid, self.node.raylet());
        processes.iter().for_each(|&pid| probe.adopt(pid));
        probe.count_from_now();
        let (limit, mut watched) = (
            probe.memory_limit(),
            Watched::new(self.node.task(self.flags, self.scope), now, &probe),
        );
        watched.add(probe, Roots::Adopted, None);
        Period {
            watched,
            last_busy: now,
            was_at_work: true,
            limit,
            reached_threshold: false,
        }
    }

    /// A node that is stopped at work has not shown all that it needs.
    pub(super) fn stop(&mut self, reporter: &mut Reporter) {
        let is_at_work = self.lookout.processes().any(RayNode::is_at_work);
        self.end(reporter, is_at_work);
    }

    fn end(&mut self, reporter: &mut Reporter, is_cut_short: bool) {
        self.period
            .iter_mut()
            .for_each(|period| period.watched.close(Instant::now()));
        self.report(reporter, is_cut_short);
        self.period = None;
    }

    pub(super) fn report(&mut self, reporter: &mut Reporter, is_cut_short: bool) {
        let Some(Period {
            watched,
            reached_threshold,
            ..
        }) = &mut self.period
        else {
            return;
        };
        let is_preempted = is_cut_short && reporter.news.is_preempted();
        reporter.report_with(watched, |profile| {
            if is_preempted {
                profile.outcome = Outcome::Preempted;
            }
            profile.memory.peak_is_lower_bound |= *reached_threshold || is_cut_short;
            profile.allowance.requested_cpus = self.node.declared_cpus();
        });
    }
}
