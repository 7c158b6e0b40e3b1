//! The exit status of processes that are not our children, from the kernel's process events.

use std::{
    io::{self, Read},
    os::{fd::AsRawFd, unix::process::ExitStatusExt},
    process::ExitStatus,
};

use nix::{
    libc,
    sys::socket::{NetlinkAddr, bind, setsockopt, sockopt::RcvBufForce},
    unistd::Pid,
};
use socket2::{SockFilter, Socket, Type};

use crate::launch::shell_code;

// From linux/connector.h and linux/cn_proc.h.
const PROCESS_EVENTS: u32 = 1;
const LISTEN: u32 = 1;
const EXIT: u32 = 0x8000_0000;
/// Offsets in a message.
const KIND: u32 = 36;
const THREAD: usize = 52;
const STATUS: usize = 60;
/// Holds about ten thousand exits between two looks.
const BUFFER: usize = 4 << 20;

pub(crate) struct Exits(Socket);

impl Exits {
    /// Takes `CAP_NET_ADMIN`, in the machine's own namespaces.
    pub(crate) fn listen() -> io::Result<Self> {
        let socket = Socket::new(
            libc::AF_NETLINK.into(),
            Type::DGRAM.nonblocking(),
            Some(libc::NETLINK_CONNECTOR.into()),
        )?;
        let (load, is_equal, keep) = (0x20, 0x15, 0x06);
        let only_exits = [
            (load, 0, KIND),
            (is_equal, 1, EXIT.to_be()),
            (keep, 0, u32::MAX),
            (keep, 0, 0),
        ];
        socket.attach_filter(
            &only_exits
                .map(|(code, skip_if_not, value)| SockFilter::new(code, 0, skip_if_not, value)),
        )?;
        setsockopt(&socket, RcvBufForce, &BUFFER)?;
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, PROCESS_EVENTS))?;
        let halves = |first: u16, second: u16| [first.to_ne_bytes(), second.to_ne_bytes()].concat();
        let words = |words: &[u32]| {
            words
                .iter()
                .flat_map(|word| word.to_ne_bytes())
                .collect::<Vec<u8>>()
        };
        let netlink_header = [
            words(&[40]),
            halves(libc::NLMSG_DONE as u16, 0),
            words(&[0, 0]),
        ];
        let connector_header = [words(&[PROCESS_EVENTS, PROCESS_EVENTS, 0, 0]), halves(4, 0)];
        socket.send(
            &[
                netlink_header.concat(),
                connector_header.concat(),
                words(&[LISTEN]),
            ]
            .concat(),
        )?;
        Ok(Self(socket))
    }

    /// Each thread that has ended since the last call, with its status as a shell gives it.
    pub(crate) fn take(&self) -> impl Iterator<Item = (Pid, i32)> {
        std::iter::from_fn(|| {
            let mut message = [0; 128];
            // An overflow is reported once, and what was kept follows it.
            let mut receive = || (&self.0).read(&mut message);
            let length = receive()
                .or_else(|error| {
                    if error.raw_os_error() == Some(libc::ENOBUFS) {
                        receive()
                    } else {
                        Err(error)
                    }
                })
                .ok()?;
            let word = |offset: usize| {
                message
                    .get(offset..length)?
                    .first_chunk()
                    .copied()
                    .map(i32::from_ne_bytes)
            };
            Some((
                Pid::from_raw(word(THREAD)?),
                shell_code(ExitStatus::from_raw(word(STATUS)?)),
            ))
        })
    }
}
