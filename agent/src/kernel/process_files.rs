//! What /proc says about the files that one process reads, maps and has open.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet},
    fs::{self, File},
    ops::{Add, Sub},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use nix::unistd::Pid;
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, StatxFlags, open, openat, statat, statx};
use snugfit_proto::Bytes;

use super::{
    file::{name_as_text, numbered_entries, parse_fields, read},
    process::ProcessReader,
    root::Kernel,
};

/// No more than this many of a process's descriptors are examined, which bounds the cost.
const MAX_DESCRIPTORS: usize = 256;
/// The major number of the devices that include `/dev/zero` and `/dev/urandom`.
const MEMORY_DEVICES: u32 = 1;
/// The minor number of `/dev/null`, which yields no data.
const NULL_DEVICE: u32 = 3;

/// The bytes that a process and the children that it has reaped have read and written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct IoCounters {
    /// The bytes that system calls have read, whether from files, pipes, sockets or devices.
    pub(crate) read: Bytes,
    /// The bytes that system calls have written to any destination.
    pub(crate) written: Bytes,
    /// The bytes that were fetched from a disk, including those for mapped files.
    pub(crate) read_from_disk: Bytes,
    pub(crate) written_to_disk: Bytes,
}

impl IoCounters {
    fn from_file(path: &Path) -> Option<Self> {
        let keys = ["rchar", "wchar", "read_bytes", "write_bytes"];
        let [read, written, from_disk, to_disk] = parse_fields(&read(path)?, keys);
        Some(Self {
            read: Bytes(read?),
            written: Bytes(written?),
            read_from_disk: Bytes(from_disk?),
            written_to_disk: Bytes(to_disk?),
        })
    }

    /// Returns the higher of each counter. A sum falls when a process ends that no member reaps.
    pub(crate) fn at_least(self, other: Self) -> Self {
        self.combine(other, Bytes::max)
    }

    fn combine(self, other: Self, operation: fn(Bytes, Bytes) -> Bytes) -> Self {
        Self {
            read: operation(self.read, other.read),
            written: operation(self.written, other.written),
            read_from_disk: operation(self.read_from_disk, other.read_from_disk),
            written_to_disk: operation(self.written_to_disk, other.written_to_disk),
        }
    }
}

impl Add for IoCounters {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, Bytes::add)
    }
}

impl Sub for IoCounters {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, Bytes::sub)
    }
}

/// The major and minor numbers of a file system's device.
type Device = (u32, u32);

/// The identity of a file, which is the same in every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    device: Device,
    inode: u64,
}

/// The things that a process has open for reading.
#[derive(Default)]
pub(crate) struct OpenInputs {
    /// The size of each file whose data goes through the page cache.
    pub(crate) files: Vec<(FileId, Bytes)>,
    /// Whether there is a pipe, a socket, a device or a file in tmpfs. None of them uses the cache.
    pub(crate) has_uncached: bool,
    /// Whether some descriptors could not be examined.
    pub(crate) is_incomplete: bool,
}

/// A file that a process has mapped into its address space.
pub(crate) struct MappedFile {
    pub(crate) path: String,
    /// The total length of the file's mappings, whether or not their pages are resident.
    pub(crate) length: Bytes,
}

impl Kernel {
    /// Returns the counters of the children that the agent has reaped. The kernel adds those to the
    /// agent's process but not to its threads, so the difference leaves out the agent's own reads.
    pub(crate) fn reaped_children_io(&self) -> Option<IoCounters> {
        let agent = self.process(Pid::this());
        let mut by_threads = IoCounters::default();
        for thread in agent.threads() {
            let path = agent.path(format_args!("task/{thread}/io"));
            by_threads = by_threads + IoCounters::from_file(&path).unwrap_or_default();
        }
        Some(agent.io()? - by_threads)
    }
}

impl ProcessReader<'_> {
    pub(crate) fn io(self) -> Option<IoCounters> {
        IoCounters::from_file(&self.path("io"))
    }

    /// Returns what the process could be reading, or `None` if it has exited or cannot be examined.
    pub(crate) fn open_inputs(self) -> Option<OpenInputs> {
        let folder = self.path("fd");
        let descriptors: Vec<i32> = numbered_entries(&folder)
            .take(MAX_DESCRIPTORS + 1)
            .collect();
        if descriptors.is_empty() {
            return None;
        }
        // The list of mounts is costly to read, and a process with no file open does not need it.
        let tmpfs_devices = LazyCell::new(|| self.tmpfs_devices());
        let mut inputs = OpenInputs {
            is_incomplete: descriptors.len() > MAX_DESCRIPTORS,
            ..OpenInputs::default()
        };
        for descriptor in descriptors {
            // A terminal or a logging socket is open for reading too, but is only written to.
            let is_output_stream = descriptor == 1 || descriptor == 2;
            if !is_output_stream {
                let link = folder.join(descriptor.to_string());
                inputs.is_incomplete |= inputs
                    .add(&link, |device| tmpfs_devices.contains(&device))
                    .is_none();
            }
        }
        Some(inputs)
    }

    fn tmpfs_devices(self) -> HashSet<Device> {
        let mounts = read(self.path("mountinfo")).unwrap_or_default();
        mounts
            .lines()
            .filter(|line| line.contains(" - tmpfs "))
            .filter_map(|line| parse_device(line.split(' ').nth(2)?, 10))
            .collect()
    }

    /// Returns the files that the process has mapped, including its program and its libraries.
    pub(crate) fn mapped_files(self) -> HashMap<FileId, MappedFile> {
        let mut files = HashMap::new();
        for line in read(self.path("maps")).unwrap_or_default().lines() {
            if let Some((id, length, path)) = parse_mapping(line) {
                let file = files.entry(id).or_insert_with(|| MappedFile {
                    path: path.to_owned(),
                    length: Bytes(0),
                });
                file.length = file.length + length;
            }
        }
        files
    }

    /// Opens the regular file that the process knows as `/tmp/FOLDER/NAME`.
    ///
    /// The process controls that path and the agent may be root, so no link is followed, and
    /// nothing that could block is opened.
    pub(crate) fn open_temporary_file(self, folder: &str, name: &str) -> Option<File> {
        let as_folder = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut parent = open(self.path("root"), as_folder, Mode::empty()).ok()?;
        for part in ["tmp", folder] {
            parent = openat(parent, part, as_folder | OFlags::NOFOLLOW, Mode::empty()).ok()?;
        }
        let entry = statat(&parent, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        if FileType::from_raw_mode(entry.st_mode) != FileType::RegularFile {
            return None;
        }
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(openat(parent, name, flags, Mode::empty()).ok()?);
        // The entry may have been replaced since it was examined.
        file.metadata().ok()?.is_file().then_some(file)
    }
}

impl OpenInputs {
    /// Adds the target of one link in `/proc/PID/fd`, or returns `None` if it cannot be examined.
    fn add(&mut self, link: &Path, is_tmpfs: impl Fn(Device) -> bool) -> Option<()> {
        // The link's own permissions show how its descriptor was opened.
        let mode = fs::symlink_metadata(link).ok()?.permissions().mode();
        if !Mode::from_raw_mode(mode).contains(Mode::RUSR) {
            return Some(());
        }
        // Cached attributes are enough, and asking a dead file server for fresh ones would block.
        let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::SIZE;
        let target = statx(CWD, link, AtFlags::STATX_DONT_SYNC, wanted).ok()?;
        match FileType::from_raw_mode(target.stx_mode.into()) {
            FileType::Fifo | FileType::Socket => self.has_uncached = true,
            FileType::CharacterDevice => {
                self.has_uncached |=
                    target.stx_rdev_major == MEMORY_DEVICES && target.stx_rdev_minor != NULL_DEVICE;
            }
            FileType::RegularFile if target.stx_size > 0 => {
                let device = (target.stx_dev_major, target.stx_dev_minor);
                let path = name_as_text(fs::read_link(link).ok()?.as_os_str());
                if is_tmpfs(device) || path.starts_with("/memfd:") {
                    self.has_uncached = true;
                } else {
                    let inode = target.stx_ino;
                    self.files
                        .push((FileId { device, inode }, Bytes(target.stx_size)));
                }
            }
            _ => {}
        }
        Some(())
    }
}

fn parse_device(text: &str, radix: u32) -> Option<Device> {
    let (major, minor) = text.split_once(':')?;
    Some((
        u32::from_str_radix(major, radix).ok()?,
        u32::from_str_radix(minor, radix).ok()?,
    ))
}

/// Returns the file, the length and the path in one line of `maps`, if the line maps a file.
fn parse_mapping(line: &str) -> Option<(FileId, Bytes, &str)> {
    let mut words = line.splitn(6, ' ');
    let (start, end) = words.next()?.split_once('-')?;
    let device = parse_device(words.nth(2)?, 16)?;
    let inode = words.next()?.parse().ok()?;
    let path = words.next()?.trim_start();
    if !path.starts_with('/') {
        return None;
    }
    let address = |text| u64::from_str_radix(text, 16).ok().map(Bytes);
    Some((
        FileId { device, inode },
        address(end)? - address(start)?,
        path.trim_end_matches(" (deleted)"),
    ))
}
