//! Waits for any of many processes to end, at a cost that does not grow with their number.

use std::{
    collections::BTreeSet,
    os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd},
};

use nix::{
    sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout},
    unistd::Pid,
};

pub(super) struct EndPoller {
    epoll: Epoll,
    registered: BTreeSet<(Pid, RawFd)>,
}

impl EndPoller {
    pub(super) fn new() -> nix::Result<Self> {
        Ok(Self {
            epoll: Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?,
            registered: BTreeSet::new(),
        })
    }

    /// Makes sure that all the `running` processes are followed through their pidfds. The kernel
    /// forgets a pidfd by itself when it is closed.
    pub(super) fn follow<'a>(&mut self, running: impl Iterator<Item = (Pid, BorrowedFd<'a>)>) {
        let mut current = Vec::new();
        for (pid, pidfd) in running {
            let key = (pid, pidfd.as_raw_fd());
            if self.registered.insert(key) {
                let flags = EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT;
                // If this fails, the task's next sample still notices the end.
                let _ = self
                    .epoll
                    .add(pidfd, EpollEvent::new(flags, pid.as_raw() as u64));
            }
            current.push(key);
        }
        if current.len() != self.registered.len() {
            self.registered = current.into_iter().collect();
        }
    }

    /// Returns a descriptor that becomes readable when a process has ended.
    pub(super) fn descriptor(&self) -> BorrowedFd<'_> {
        self.epoll.0.as_fd()
    }

    /// Returns processes that have ended since the previous call.
    pub(super) fn take_ended(&self) -> Vec<Pid> {
        let mut events = [EpollEvent::empty(); 256];
        let count = self
            .epoll
            .wait(&mut events, EpollTimeout::ZERO)
            .unwrap_or(0);
        events[..count]
            .iter()
            .map(|event| Pid::from_raw(event.data() as i32))
            .collect()
    }
}
