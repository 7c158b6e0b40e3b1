//! The figures behind a memory estimate, and the sentences that show them.

use snugfit_proto::{Bytes, Heap};

use crate::{
    resource::{Measure, Quantity},
    sizing::{
        Estimate, Goal, Harm, InputFormula, Policy, ReserveKind, SafeSize, Squeeze,
        memory::Forecast,
    },
};

/// The figures behind a memory estimate.
#[derive(Clone, Debug, PartialEq)]
pub struct MemoryExplanation {
    pub measure: Measure,
    /// The highest peak since the workload last changed.
    pub peak: Bytes,
    /// The page cache that a task needs on top of the peak in order to run well.
    pub working_set: Bytes,
    /// The peak and the working set predicted for the next task's input size, including any upward
    /// trend.
    pub expected: Bytes,
    /// Whether the peaks show an upward trend.
    pub is_growing: bool,
    /// Whether the next input is more than twice the largest so far.
    pub is_input_novel: bool,
    /// Whether the peaks have moved to another level, so that older runs no longer count.
    pub has_changed: bool,
    /// The number of runs that show all that their task needed.
    pub complete_runs: usize,
    /// Whether sampling may have missed a higher peak in some run.
    pub peak_may_be_missed: bool,
    /// The most memory at which a run was killed, unless a later success has got further.
    pub killed_at: Option<Bytes>,
    /// Whether the highest peak includes all of the page cache, which makes it an upper bound.
    pub includes_cache: bool,
    /// What has gone wrong under a lower limit than any success had, if that still counts.
    pub harm: Option<Harm>,
    /// How the newest squeezed run suffered, unless a run has gone well since.
    pub squeeze: Option<Squeeze>,
    /// The least request that the harm or the squeeze calls for.
    pub(in crate::sizing) after_harm: Option<Bytes>,
    /// The garbage-collected heap of the newest run that showed one.
    pub heap: Option<Heap>,
    /// The heap that such a run needs in order to run well.
    pub heap_needed: Option<Bytes>,
    /// The number of jobs that the complete runs belong to.
    pub jobs: usize,
    /// The line that gives a request for any input, if the peaks follow the input.
    pub formula: Option<InputFormula>,
    pub safe_size: SafeSize,
    pub(in crate::sizing) forecast: Forecast,
}

impl MemoryExplanation {
    /// Shows the arithmetic that leads from the peak to the estimate.
    pub(in crate::sizing) fn describe(
        &self,
        estimate: Estimate,
        retries: &[Quantity],
        goal: &Goal,
    ) -> String {
        let Self {
            peak,
            working_set,
            expected,
            ..
        } = *self;
        let recommended = estimate.recommended;
        let figure = match self.measure {
            Measure::AddressSpace { .. } if self.complete_runs > 0 => "address space",
            Measure::Need => "peak",
            _ => "summed resident peak",
        };
        if !retries.is_empty() {
            let retries: String = retries
                .iter()
                .map(|size| format!(", then {size}"))
                .collect();
            return format!("{figure} {peak}; the cheapest attempts are {recommended}{retries}");
        }

        let at_least = if estimate.may_lower() {
            ""
        } else {
            "at least "
        };
        let with_margin = Quantity::from(self.safe_size.with_full_margin(goal.tasks));
        if self.after_harm.map(Quantity::from) == Some(recommended) && recommended > with_margin {
            return match self.harm {
                Some(Harm {
                    limit,
                    last_good_limit: Some(_),
                    ..
                }) => format!(
                    "harmed at {limit}; the last size that worked = {at_least}{recommended}"
                ),
                _ => format!(
                    "too little at {}, doubled = {at_least}{recommended}",
                    recommended.scaled(0.5)
                ),
            };
        }
        if let Some(killed_at) = self.killed_at
            && let Some(doubled) = self.safe_size.after_kill
            && Quantity::from(doubled) > with_margin
        {
            return format!(
                "killed at {killed_at}, doubled = {at_least}{doubled}{}",
                self.describe_reserve(estimate, goal)
            );
        }

        let mut text = format!("{figure} {peak}");
        if working_set > Bytes(0) {
            text += &format!(" + {working_set} of cache in use");
        }
        if expected != peak + working_set {
            text += &if self.is_growing {
                format!(" and growing, so {expected}")
            } else {
                format!("; at this input {expected}")
            };
        }
        text += &format!(" + {}%", self.safe_size.margin_percent(goal.tasks));
        if goal.tasks > 1 {
            text += &format!(" for {} tasks", goal.tasks);
        }
        text += &format!(
            " + {} = {at_least}{with_margin}",
            self.safe_size.fixed_headroom
        );
        let size = Quantity::from(self.safe_size.for_tasks(goal.tasks));
        if size < with_margin {
            text += &format!("; {size} will do, since the past request has always been enough");
        }
        text + &self.describe_reserve(estimate, goal)
    }

    /// Returns the reserve that has decided the recommendation, if one has.
    pub(crate) fn deciding_reserve(&self, estimate: Estimate, goal: &Goal) -> Option<ReserveKind> {
        let (reserve, request) = self.safe_size.largest_reserve(goal.tasks)?;
        let is_above_need = request > self.safe_size.for_tasks(goal.tasks)
            || goal.policy == Policy::Thrifty && estimate.recommended > estimate.minimum;
        (is_above_need && estimate.recommended == request.into()).then_some(reserve.kind)
    }

    fn describe_reserve(&self, estimate: Estimate, goal: &Goal) -> String {
        let reason = match (self.deciding_reserve(estimate, goal), self.heap) {
            (
                Some(ReserveKind::DefaultHeap),
                Some(Heap {
                    limit_percent: Some(percent),
                    ..
                }),
            ) => {
                format!("a heap that gets only {percent}% of the limit")
            }
            (Some(ReserveKind::FixedHeap), Some(Heap { max: Some(max), .. })) => {
                format!("a heap that may grow to {max}")
            }
            (Some(ReserveKind::HiddenCache), _) => "files that were already cached".into(),
            _ => return String::new(),
        };
        format!("; with room for {reason}, {}", estimate.recommended)
    }
}
