//! The one thread that writes. Reports that wait together share a batch and its sync.

use std::{iter, sync::Arc};

use snugfit_proto::{MAX_BATCH, Profile, Receipt, Store, StoreError};
use tokio::{
    sync::{mpsc, oneshot},
    task::{self, JoinHandle},
};

/// Beyond this many waiting reports, callers wait for a place.
const QUEUE_LENGTH: usize = 256;

struct Report {
    profiles: Vec<Profile>,
    reply: oneshot::Sender<Vec<Receipt>>,
}

pub(crate) struct Writer(mpsc::Sender<Report>);

impl Writer {
    /// The thread ends when the writer is dropped, or at the first failed write.
    pub(crate) fn start(store: Arc<dyn Store>) -> (Self, JoinHandle<Result<(), StoreError>>) {
        let (sender, queue) = mpsc::channel(QUEUE_LENGTH);
        (Self(sender), task::spawn_blocking(move || write_batches(&*store, queue)))
    }

    /// `None` if the store has failed.
    pub(crate) async fn write(&self, profiles: Vec<Profile>) -> Option<Vec<Receipt>> {
        let (reply, receipts) = oneshot::channel();
        self.0.send(Report { profiles, reply }).await.ok()?;
        receipts.await.ok()
    }
}

fn write_batches(store: &dyn Store, mut queue: mpsc::Receiver<Report>) -> Result<(), StoreError> {
    let mut left_over = None;
    while let Some(first) = left_over.take().or_else(|| queue.blocking_recv()) {
        let mut batch = Vec::new();
        let mut callers = Vec::new();
        for report in iter::once(first).chain(iter::from_fn(|| queue.try_recv().ok())) {
            if !callers.is_empty() && batch.len() + report.profiles.len() > MAX_BATCH {
                left_over = Some(report);
                break;
            }
            callers.push((report.reply, report.profiles.len()));
            batch.extend(report.profiles);
        }
        let mut receipts = store.report(batch)?.into_iter();
        for (reply, count) in callers {
            // A caller that has hung up will send its report again.
            let _ = reply.send(receipts.by_ref().take(count).collect());
        }
    }
    Ok(())
}
