//! The single thread that writes reports. Reports that are waiting at the same time are written as
//! one batch, so that they share the cost of a sync to disk.

use std::sync::Arc;

use snugfit_proto::{MAX_BATCH, Profile, Receipt, Store, StoreError};
use tokio::{
    sync::{mpsc, oneshot},
    task::{self, JoinHandle},
};

use super::auth::Permit;

struct Report {
    profiles: Vec<Profile>,
    reply: oneshot::Sender<Vec<Receipt>>,
    /// The call's reserved memory. Holding it here bounds the queue even if the caller has hung up.
    permit: Permit,
}

pub(super) struct Writer(mpsc::UnboundedSender<Report>);

impl Writer {
    /// Starts the writing thread, which ends when the writer is dropped or when a write fails.
    pub(super) fn start(store: Arc<dyn Store>) -> (Self, JoinHandle<Result<(), StoreError>>) {
        let (sender, queue) = mpsc::unbounded_channel();
        let thread = task::spawn_blocking(move || write_batches(&*store, queue));
        (Self(sender), thread)
    }

    /// Queues profiles and waits for their receipts. Returns `None` if the store has failed.
    pub(super) async fn write(
        &self,
        profiles: Vec<Profile>,
        permit: Permit,
    ) -> Option<Vec<Receipt>> {
        let (reply, receipts) = oneshot::channel();
        let report = Report {
            profiles,
            reply,
            permit,
        };
        self.0.send(report).ok()?;
        receipts.await.ok()
    }
}

fn write_batches(
    store: &dyn Store,
    mut queue: mpsc::UnboundedReceiver<Report>,
) -> Result<(), StoreError> {
    // A report that does not fit in one batch is carried over to start the next.
    let mut carried_over = None;
    while let Some(first) = carried_over.take().or_else(|| queue.blocking_recv()) {
        let mut callers = vec![(first.reply, first.profiles.len(), first.permit)];
        let mut batch = first.profiles;
        while let Ok(report) = queue.try_recv() {
            if batch.len() + report.profiles.len() > MAX_BATCH {
                carried_over = Some(report);
                break;
            }
            callers.push((report.reply, report.profiles.len(), report.permit));
            batch.extend(report.profiles);
        }
        let mut receipts = store.report(batch)?.into_iter();
        for (reply, count, _) in callers {
            // Sending fails if the caller has hung up, and that caller will repeat its report.
            let _ = reply.send(receipts.by_ref().take(count).collect());
        }
    }
    Ok(())
}
