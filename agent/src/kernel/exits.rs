//! Learns the exit codes of processes that are not the agent's children, from the kernel's process
//! events.

use std::{
    io::{self, Read},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
};

use nix::{
    libc,
    sys::socket::{NetlinkAddr, bind, setsockopt, sockopt::RcvBufForce},
    unistd::Pid,
};
use rustix::process::{PidfdFlags, pidfd_open};
use socket2::{SockFilter, Socket, Type};

// These three values come from linux/connector.h and linux/cn_proc.h.
const CN_IDX_PROC: u32 = 1;
const PROC_CN_MCAST_LISTEN: u32 = 1;
const PROC_EVENT_EXIT: u32 = 0x8000_0000;

// These three values are the positions of fields in an event's message, in bytes.
const EVENT_KIND_OFFSET: u32 = 36;
const THREAD_ID_OFFSET: usize = 52;
const EXIT_STATUS_OFFSET: usize = 60;

/// A receive buffer of this size holds about ten thousand exits between two reads.
const RECEIVE_BUFFER_BYTES: usize = 4 << 20;

/// A shell reports this exit code for a process that SIGKILL has ended.
pub(crate) const KILLED: i32 = 128 + libc::SIGKILL;
/// A shell reports this exit code for a process that SIGTERM has ended.
pub(crate) const TERMINATED: i32 = 128 + libc::SIGTERM;

/// Returns a descriptor that becomes readable when a process ends. Linux offers it from version 5.3.
pub(crate) fn open_pidfd(pid: Pid) -> Option<OwnedFd> {
    let pid = rustix::process::Pid::from_raw(pid.as_raw())?;
    pidfd_open(pid, PidfdFlags::empty()).ok()
}

/// Returns an exit status as a shell reports it: the exit code, or 128 plus the fatal signal.
pub(crate) fn shell_exit_code(status: ExitStatus) -> i32 {
    match status.code() {
        Some(code) => code,
        None => 128 + status.signal().unwrap_or_default(),
    }
}

/// A subscription to the exit of every thread on the machine.
pub(crate) struct ExitListener(Socket);

impl ExitListener {
    /// Subscribes to exits. The agent needs `CAP_NET_ADMIN` and must run in the machine's initial
    /// namespaces.
    pub(crate) fn new() -> io::Result<Self> {
        let socket = Socket::new(
            libc::AF_NETLINK.into(),
            Type::DGRAM.nonblocking(),
            Some(libc::NETLINK_CONNECTOR.into()),
        )?;
        socket.attach_filter(&exits_only_filter())?;
        setsockopt(&socket, RcvBufForce, &RECEIVE_BUFFER_BYTES)?;
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, CN_IDX_PROC))?;
        socket.send(&subscribe_message())?;
        Ok(Self(socket))
    }

    /// Returns the id and the shell exit code of the next thread that has exited, if any has.
    pub(crate) fn next_exit(&self) -> Option<(Pid, i32)> {
        let mut buffer = [0; 128];
        let mut received = (&self.0).read(&mut buffer);
        // The kernel reports an overflow once, and the events that it kept come after that error.
        if let Err(error) = &received
            && error.raw_os_error() == Some(libc::ENOBUFS)
        {
            received = (&self.0).read(&mut buffer);
        }
        let message = &buffer[..received.ok()?];
        let field =
            |offset: usize| Some(i32::from_ne_bytes(*message.get(offset..)?.first_chunk()?));
        let thread = Pid::from_raw(field(THREAD_ID_OFFSET)?);
        let status = ExitStatus::from_raw(field(EXIT_STATUS_OFFSET)?);
        Some((thread, shell_exit_code(status)))
    }
}

/// Returns a classic BPF program that drops every event other than an exit.
fn exits_only_filter() -> [SockFilter; 4] {
    const LOAD_WORD: u16 = 0x20;
    const JUMP_IF_EQUAL: u16 = 0x15;
    const RETURN: u16 = 0x06;
    [
        SockFilter::new(LOAD_WORD, 0, 0, EVENT_KIND_OFFSET),
        SockFilter::new(JUMP_IF_EQUAL, 0, 1, PROC_EVENT_EXIT.to_be()),
        // A program returns the number of the message's bytes to keep.
        SockFilter::new(RETURN, 0, 0, u32::MAX),
        SockFilter::new(RETURN, 0, 0, 0),
    ]
}

/// Returns the message that asks the kernel to start sending process events.
fn subscribe_message() -> Vec<u8> {
    let mut message = Vec::new();
    // The netlink header holds the total length, the type, flags, a sequence number and a port.
    message.extend(40u32.to_ne_bytes());
    message.extend((libc::NLMSG_DONE as u16).to_ne_bytes());
    message.extend([0; 2 + 4 + 4]);
    // The connector header holds a two-part address, a sequence number, an acknowledgement number,
    // the payload's length and flags.
    message.extend(CN_IDX_PROC.to_ne_bytes());
    message.extend(CN_IDX_PROC.to_ne_bytes());
    message.extend([0; 4 + 4]);
    message.extend(4u16.to_ne_bytes());
    message.extend([0; 2]);
    // The payload is the operation.
    message.extend(PROC_CN_MCAST_LISTEN.to_ne_bytes());
    message
}
