//! The one thread that writes. Reports that wait together share a batch and its sync.

use std::{iter, sync::Arc};

use snugfit_proto::{MAX_BATCH, Profile, Receipt, Store, StoreError};
use tokio::{
    sync::{mpsc, oneshot},
    task::{self, JoinHandle},
};

use super::gate::Pass;

struct Report {
    profiles: Vec<Profile>,
    reply: oneshot::Sender<Vec<Receipt>>,
    /// It bounds the queue, even if the caller has hung up.
    pass: Pass,
}

pub(super) struct Writer(mpsc::UnboundedSender<Report>);

impl Writer {
    /// The thread ends when the writer is dropped, or at the first failed write.
    pub(super) fn start(store: Arc<dyn Store>) -> (Self, JoinHandle<Result<(), StoreError>>) {
        let (sender, queue) = mpsc::unbounded_channel();
        (
            Self(sender),
            task::spawn_blocking(move || write_batches(&*store, queue)),
        )
    }

    /// `None` if the store has failed.
    pub(super) async fn write(&self, profiles: Vec<Profile>, pass: Pass) -> Option<Vec<Receipt>> {
        let (reply, receipts) = oneshot::channel();
        self.0
            .send(Report {
                profiles,
                reply,
                pass,
            })
            .ok()?;
        receipts.await.ok()
    }
}

fn write_batches(
    store: &dyn Store,
    mut queue: mpsc::UnboundedReceiver<Report>,
) -> Result<(), StoreError> {
    let mut left_over = None;
    while let Some(first) = left_over.take().or_else(|| queue.blocking_recv()) {
        let (mut batch, mut callers) = (Vec::new(), Vec::new());
        for report in iter::once(first).chain(iter::from_fn(|| queue.try_recv().ok())) {
            if !callers.is_empty() && batch.len() + report.profiles.len() > MAX_BATCH {
                left_over = Some(report);
                break;
            }
            callers.push((report.reply, report.profiles.len(), report.pass));
            batch.extend(report.profiles);
        }
        let mut receipts = store.report(batch)?.into_iter();
        for (reply, count, _) in callers {
            // A caller that has hung up will send its report again.
            let _ = reply.send(receipts.by_ref().take(count).collect());
        }
    }
    Ok(())
}
