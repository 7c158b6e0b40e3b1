//! Facts and counters that describe the whole machine.

use std::{path::Path, time::Duration};

use nix::{
    time::{ClockId, clock_gettime},
    unistd::{SysconfVar, sysconf},
};
use snugfit_proto::{Bytes, Machine, Name};
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::{
    file::{from_kib, parse_fields, read, read_field, read_number},
    root::Kernel,
};

/// The machine's memory, as `/proc/meminfo` gives it.
pub(crate) struct MachineMemory {
    pub(crate) total: Bytes,
    pub(crate) available: Bytes,
}

impl Kernel {
    pub(crate) fn machine_memory(&self) -> Option<MachineMemory> {
        let meminfo = read(self.path("/proc/meminfo"))?;
        let [total, available] = parse_fields(&meminfo, ["MemTotal", "MemAvailable"]);
        Some(MachineMemory {
            total: from_kib(total?),
            available: from_kib(available?),
        })
    }

    /// Returns the size of all shared memory on the machine, which includes the files in tmpfs.
    pub(crate) fn machine_shared_memory(&self) -> Option<Bytes> {
        read_field(self.path("/proc/meminfo"), "Shmem").map(from_kib)
    }

    /// Returns the size of the machine's page cache, without shared memory.
    pub(crate) fn machine_page_cache(&self) -> Option<Bytes> {
        let meminfo = read(self.path("/proc/meminfo"))?;
        let [cached, shared] = parse_fields(&meminfo, ["Cached", "Shmem"]);
        Some(from_kib(cached?) - from_kib(shared.unwrap_or_default()))
    }

    /// Returns how many page faults on the whole machine have allocated a transparent huge page.
    pub(super) fn machine_huge_faults(&self) -> Option<u64> {
        read_field(self.path("/proc/vmstat"), "thp_fault_alloc")
    }

    /// Returns the size of a transparent huge page, or `None` if the kernel has no such pages.
    pub(super) fn huge_page_size(&self) -> Option<Bytes> {
        read_number(self.path("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size")).map(Bytes)
    }

    /// Returns a random id that stays the same until the machine restarts.
    pub(crate) fn boot_id(&self) -> Option<String> {
        let text = read(self.path("/proc/sys/kernel/random/boot_id"))?;
        Some(text.trim().to_owned())
    }
}

/// The firmware's description of the machine. A value that the firmware does not give is empty.
pub(crate) struct Firmware {
    pub(crate) vendor: String,
    pub(crate) product: String,
    pub(crate) version: String,
}

impl Firmware {
    /// Reads the description from a folder that has the layout of `/sys/class/dmi/id`.
    pub(crate) fn from_folder(folder: &Path) -> Self {
        let value = |name| {
            read(folder.join(name))
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        Self {
            vendor: value("sys_vendor"),
            product: value("product_name"),
            version: value("product_version"),
        }
    }
}

/// Returns the size, architecture and kernel version of the real machine. Only a cloud knows the
/// machine type, so that is left unset.
pub(crate) fn describe() -> Machine {
    let mut machine = Machine {
        arch: Some(Name::fit(&System::cpu_arch())),
        kernel: System::kernel_version().ok().as_deref().map(Name::fit),
        ..Machine::default()
    };
    let wanted = RefreshKind::nothing()
        .with_memory(MemoryRefreshKind::nothing().with_ram())
        .with_cpu(CpuRefreshKind::nothing());
    if let Ok(system) = System::new_with_specifics(wanted) {
        // The library reports zero for a value that it could not read.
        if system.total_memory() > 0 {
            machine.memory_total = Some(Bytes(system.total_memory()));
        }
        if !system.cpus().is_empty() {
            machine.cpus = Some(system.cpus().len() as u32);
        }
    }
    machine
}

/// Converts a count of memory pages to bytes.
pub(super) fn from_pages(count: u64) -> Bytes {
    let page_size = match sysconf(SysconfVar::PAGE_SIZE) {
        Ok(Some(size)) => size.unsigned_abs(),
        _ => 4096,
    };
    Bytes(count.saturating_mul(page_size))
}

/// Converts a count of clock ticks, the unit of the times in `/proc/PID/stat`, to a duration.
pub(super) fn from_clock_ticks(count: u64) -> Duration {
    let ticks_per_second = match sysconf(SysconfVar::CLK_TCK) {
        Ok(Some(rate)) if rate > 0 => rate as u32,
        _ => 100,
    };
    Duration::from_secs(count) / ticks_per_second
}

/// Returns the time since the machine started.
pub(super) fn uptime() -> Option<Duration> {
    Some(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?.into())
}
