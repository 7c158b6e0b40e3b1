//! This module lists the resources with which a Grid Engine job can request memory.

use snugfit_proto::grid_engine_size;

/// A resource whose name contains one of these words is a size of something other than a job's
/// main memory.
const OTHER_SIZES: [&str; 8] = [
    "fsize", "stack", "_core", "tmp", "temp", "scratch", "disk", "gpu",
];

/// A resource that stands for a job's memory.
#[derive(Clone, Copy)]
pub(super) struct MemoryResource {
    pub(super) name: &'static str,
    pub(super) enforcement: Enforcement,
}

/// What Grid Engine does with the value of a memory resource.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Enforcement {
    /// The value limits the address space. It is multiplied by the slots, unless the site has made
    /// the resource consumable per job.
    AddressLimit,
    /// Some variants of Grid Engine kill a job whose resident memory exceeds the value.
    ResidentLimit,
    /// The value only helps to choose the host.
    ReservationOnly,
}

impl MemoryResource {
    const fn new(name: &'static str, enforcement: Enforcement) -> Self {
        Self { name, enforcement }
    }
}

pub(super) const H_VMEM: MemoryResource = MemoryResource::new("h_vmem", Enforcement::AddressLimit);
pub(super) const H_RSS: MemoryResource = MemoryResource::new("h_rss", Enforcement::ResidentLimit);

/// The memory resources, starting with those that say the most about a job's memory. Each site
/// defines `mem` in its own way, so it is taken to be of the strictest kind.
pub(super) const MEMORY_RESOURCES: [MemoryResource; 9] = [
    H_VMEM,
    MemoryResource::new("h_data", Enforcement::AddressLimit),
    MemoryResource::new("s_vmem", Enforcement::AddressLimit),
    MemoryResource::new("mem", Enforcement::AddressLimit),
    MemoryResource::new("m_mem_free", Enforcement::ResidentLimit),
    H_RSS,
    MemoryResource::new("mem_free", Enforcement::ReservationOnly),
    MemoryResource::new("virtual_free", Enforcement::ReservationOnly),
    MemoryResource::new("ram_free", Enforcement::ReservationOnly),
];

/// Returns the names of the [`MEMORY_RESOURCES`], in the same order.
pub(super) fn memory_resources() -> impl Iterator<Item = &'static str> {
    MEMORY_RESOURCES.into_iter().map(|resource| resource.name)
}

/// Returns the full name of a resource that may be given by its shortcut.
pub(super) fn full_name(name: &str) -> &str {
    match name {
        "mf" => "mem_free",
        "vf" => "virtual_free",
        "mfree" => "m_mem_free",
        _ => name,
    }
}

/// Returns whether a request for a resource that snugfit does not know may be one for memory. Sites
/// invent names for that, such as `rmem`.
pub(super) fn may_be_memory(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let has_unit = value.ends_with(char::is_alphabetic);
    let is_size = has_unit && grid_engine_size(value).is_some();
    let is_other_size = OTHER_SIZES.iter().any(|word| name.contains(word));
    (is_size || name.contains("mem") && value.contains('$')) && !is_other_size
}
