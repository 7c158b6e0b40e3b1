//! The threads that write reports. Reports that are waiting for a thread at the same time are written
//! as one batch, so that they share the cost of a sync to disk.

use std::sync::Arc;

use snugfit_proto::{MAX_BATCH, StoreError};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};

use super::auth::Permit;
use crate::store::{Answer, Backend, Submission, workload_hash};

struct Report {
    submissions: Vec<Submission>,
    reply: oneshot::Sender<Vec<Answer>>,
    /// The call's reserved memory. Holding it here bounds the queue even if the caller has hung up.
    permit: Permit,
}

/// The queues of the threads.
pub(super) struct Writer(Vec<mpsc::UnboundedSender<Report>>);

impl Writer {
    /// Starts as many threads as the store can keep busy. A thread ends when the writer is dropped or
    /// when a write fails.
    pub(super) fn start(store: &Arc<dyn Backend>) -> (Self, JoinSet<Result<(), StoreError>>) {
        let mut queues = Vec::new();
        let mut threads = JoinSet::new();
        for _ in 0..store.concurrent_writes() {
            let (sender, queue) = mpsc::unbounded_channel();
            let store = store.clone();
            threads.spawn_blocking(move || write_batches(&*store, queue));
            queues.push(sender);
        }
        (Self(queues), threads)
    }

    /// Queues profiles and waits for their answers. Returns `None` if the store has failed.
    pub(super) async fn write(
        &self,
        submissions: Vec<Submission>,
        permit: Permit,
    ) -> Option<Vec<Answer>> {
        let Some(first) = submissions.first() else {
            return Some(Vec::new());
        };
        // The reports of one workload go to one thread, so that threads seldom wait for each other.
        let queue = &self.0[workload_hash(&first.profile.workload) as usize % self.0.len()];
        let (reply, answers) = oneshot::channel();
        let report = Report {
            submissions,
            reply,
            permit,
        };
        queue.send(report).ok()?;
        answers.await.ok()
    }
}

fn write_batches(
    store: &dyn Backend,
    mut queue: mpsc::UnboundedReceiver<Report>,
) -> Result<(), StoreError> {
    // A report that does not fit in one batch is carried over to start the next.
    let mut carried_over = None;
    while let Some(first) = carried_over.take().or_else(|| queue.blocking_recv()) {
        let mut callers = vec![(first.reply, first.submissions.len(), first.permit)];
        let mut batch = first.submissions;
        while let Ok(report) = queue.try_recv() {
            if batch.len() + report.submissions.len() > MAX_BATCH {
                carried_over = Some(report);
                break;
            }
            callers.push((report.reply, report.submissions.len(), report.permit));
            batch.extend(report.submissions);
        }
        let mut answers = store.submit(batch)?.into_iter();
        for (reply, count, _) in callers {
            // Sending fails if the caller has hung up, and that caller will repeat its report.
            let _ = reply.send(answers.by_ref().take(count).collect());
        }
    }
    Ok(())
}
