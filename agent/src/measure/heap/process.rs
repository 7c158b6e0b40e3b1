//! Recognises a garbage-collected runtime in one process, and follows its heap.

use std::fs::File;

use nix::unistd::Pid;
use snugfit_proto::{Bytes, Heap, Runtime};

use super::{
    jvm::JvmHistory,
    perf_data::PerfData,
    readings::{HeapReadings, RankedHeap},
    settings::{HeapSetting, Invocation},
};
use crate::{kernel::Kernel, measure::tree::Member};

/// A process that aborts with this share of its largest heap in memory had a full heap. The share
/// allows for growth after the last sample.
const NEARLY_FULL: f64 = 0.75;
/// By default Node.js stops growing its heap with the limit at this size.
const NODE_LARGEST_DEFAULT_HEAP: Bytes = Bytes::mib(2048);

pub(super) struct RuntimeProcess {
    runtime: Runtime,
    setting: HeapSetting,
    /// A JVM's file of counters. It stays open, because the JVM deletes it when it exits.
    perf_file: Option<File>,
    jvm: JvmHistory,
    peak_need: Bytes,
}

impl RuntimeProcess {
    /// Returns the runtime that the process has loaded, if it has loaded one.
    pub(super) fn recognise(kernel: &Kernel, pid: Pid) -> Option<Self> {
        let process = kernel.process(pid);
        let mut runtime = None;
        let mut perf_file = None;
        for file in process.mapped_files().values() {
            let mut parts = file.path.rsplit('/');
            let (Some(name), Some(folder)) = (parts.next(), parts.next()) else {
                continue;
            };
            runtime = runtime.or(runtime_in_file(name));
            // The file's name is the id that the JVM has in its own namespace.
            if folder.starts_with("hsperfdata_") && perf_file.is_none() {
                perf_file = process.open_temporary_file(folder, name);
            }
        }
        let runtime = runtime?;
        let command_line = process.command_line();
        let invocation = Invocation {
            words: command_line.words().collect(),
            environment: &process.environment().unwrap_or_default(),
        };
        let setting = match runtime {
            Runtime::Node => invocation.node_setting(),
            Runtime::Dotnet => invocation.dotnet_setting(),
            _ => {
                let counters = perf_file.as_ref().and_then(PerfData::read);
                invocation.jvm_setting(&counters.unwrap_or_default().options)
            }
        };
        Some(Self {
            runtime,
            setting,
            perf_file,
            jvm: JvmHistory::default(),
            peak_need: Bytes(0),
        })
    }

    /// Returns whether the process is a JVM that may have been examined before it had started up.
    pub(super) fn lacks_counters(&self) -> bool {
        self.runtime == Runtime::Jvm && !self.jvm.has_counters()
    }

    pub(super) fn record_need(&mut self, member: &Member) {
        self.peak_need = self.peak_need.max(member.peak_need());
    }

    pub(super) fn read_counters(&mut self) {
        if let Some(counters) = self.perf_file.as_ref().and_then(PerfData::read) {
            self.jvm.add(counters);
        }
    }

    /// Returns the heap. `available` is the memory limit, or else the machine's memory.
    pub(super) fn readings(&self, available: Option<Bytes>) -> HeapReadings {
        let (limit_percent, fixed_size) = match self.setting {
            HeapSetting::PercentOfLimit(percent) => (Some(percent), None),
            HeapSetting::Fixed(size) => (None, Some(size)),
        };
        let heap = Heap {
            runtime: self.runtime,
            limit_percent,
            max: self.jvm.max_heap().or(fixed_size),
            live: self.jvm.live(),
            was_full: self.jvm.has_thrashed(),
        };
        let ranked = |is_full: bool| {
            let was_full = heap.was_full || is_full;
            Some(RankedHeap::new(Heap { was_full, ..heap }, self.peak_need))
        };
        let is_nearly_full = self.runtime != Runtime::Jvm
            && self
                .expected_max(available)
                .is_some_and(|max| self.peak_need >= max.scaled(NEARLY_FULL));
        HeapReadings {
            otherwise: ranked(false),
            after_failure: ranked(self.jvm.explains_failure()),
            after_abort: ranked(self.jvm.explains_failure() || is_nearly_full),
        }
    }

    fn expected_max(&self, available: Option<Bytes>) -> Option<Bytes> {
        match self.setting {
            HeapSetting::Fixed(size) => Some(size),
            HeapSetting::PercentOfLimit(percent) => {
                let share = available?.scaled(f64::from(percent) / 100.0);
                Some(match self.runtime {
                    Runtime::Node => share.min(NODE_LARGEST_DEFAULT_HEAP),
                    _ => share,
                })
            }
        }
    }
}

fn runtime_in_file(name: &str) -> Option<Runtime> {
    match name {
        "libjvm.so" => Some(Runtime::Jvm),
        "libcoreclr.so" => Some(Runtime::Dotnet),
        "node" | "nodejs" => Some(Runtime::Node),
        _ if name.starts_with("libnode.so") => Some(Runtime::Node),
        _ => None,
    }
}
