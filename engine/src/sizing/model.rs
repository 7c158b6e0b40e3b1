//! The interface of a resource's model, and the result that every model gives.

use snugfit_proto::Profile;

use super::{Estimate, Explanation, Goal};
use crate::resource::{Quantity, Resources};

/// A model learns one resource's use from a workload's runs.
pub trait Model {
    /// Takes in one run. Runs arrive oldest first, so a replay cannot show the model the future.
    fn observe(&mut self, run: &Profile);

    /// Sizes the next task, or returns `None` if no run says anything about the resource. `earlier`
    /// holds the results for the resources that come before this one in
    /// [`Resource::ALL`](crate::resource::Resource::ALL).
    fn estimate(&self, goal: &Goal, earlier: &Resources<ResourceSizing>) -> Option<ResourceSizing>;
}

/// What a model concludes about its resource.
#[derive(Clone, Debug)]
pub struct ResourceSizing {
    pub estimate: Estimate,
    /// The rising amounts with which to retry a task that fails at the recommended amount. Only the
    /// `thrifty` policy plans retries.
    pub retries: Vec<Quantity>,
    pub explanation: Explanation,
}

impl ResourceSizing {
    /// Shows in one sentence how the estimate came about.
    pub fn describe(&self, goal: &Goal) -> String {
        match &self.explanation {
            Explanation::Memory(memory) => memory.describe(self.estimate, &self.retries, goal),
            Explanation::Cpu(cpu) => cpu.describe(self.estimate, goal),
            Explanation::Time(time) => time.describe(self.estimate),
            Explanation::Disk(disk) => disk.describe(self.estimate),
            Explanation::Gpu(gpu) => gpu.describe(self.estimate),
        }
    }
}
