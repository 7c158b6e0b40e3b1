//! Findings about programs that adapt to their memory limit, and about runs that had too little.

use snugfit_proto::{Bytes, Heap, Runtime};

use crate::{
    finding::{Code, Finding, Severity},
    resource::{MemoryFloor, Quantity, Resource, whole_mib},
    sizing::{Harm, HarmKind, MemoryExplanation, ReserveKind, Sizing, Squeeze},
    wording::counted,
};

/// Returns what the user should know about the memory estimate beyond its peak.
pub(super) fn findings(sizing: &Sizing) -> Vec<Finding> {
    let mut findings = Vec::new();
    let (Some(memory), Some(estimate)) = (sizing.memory(), sizing.estimate(Resource::Memory))
    else {
        return findings;
    };
    match (memory.harm, memory.squeeze) {
        (Some(harm), _) => findings.push(about_harm(harm)),
        (None, Some(squeeze)) => findings.push(about_squeeze(squeeze)),
        (None, None) => {}
    }
    if let Some(heap) = memory.heap
        && heap.was_full
        && heap.limit_percent.is_none()
    {
        let message = "a run's heap was full, and a setting fixes its size, so a larger request \
                       alone will not help";
        findings.push(
            Finding::new(Code::HeapFull, message)
                .fix(format!("raise {}", setting_name(heap.runtime))),
        );
    }
    match (memory.deciding_reserve(estimate, &sizing.goal), memory.heap) {
        (Some(ReserveKind::DefaultHeap), Some(heap)) => {
            findings.extend(heap_follows_limit(
                heap,
                memory,
                estimate.recommended,
                sizing.goal.tasks,
            ));
        }
        (
            Some(ReserveKind::FixedHeap),
            Some(Heap {
                runtime,
                max: Some(max),
                ..
            }),
        ) => {
            let message = format!(
                "the runs had {} set to {max}, so memory is not lowered below {}; lower that \
                 setting and measure again to allow less",
                setting_name(runtime),
                estimate.recommended
            );
            findings.push(Finding::with_severity(
                Code::MemoryFloor,
                Severity::Note,
                message,
            ));
        }
        (Some(ReserveKind::HiddenCache), _) => {
            let message = format!(
                "a run found its files already in the cache, so it is not known how much of them \
                 it reads again. Memory is not lowered below {}, although {} might do",
                estimate.recommended, estimate.minimum
            );
            findings.push(
                Finding::new(Code::WarmCache, message)
                    .fix("--confirm tries the smaller size if you state it with --memory"),
            );
        }
        _ => {}
    }
    if memory.includes_cache {
        let message = "the recorded peaks include the page cache, which grows to fill any limit, \
                       so the job may need far less and they do not raise a request that has \
                       been enough";
        let fix = "measure a run with the agent (`recommend instrument --wrap`), or have the \
                   scheduler leave the cache out (`no_file_cache` in its accounting parameters)";
        findings.push(Finding::new(Code::PeakIncludesCache, message).fix(fix));
    }
    findings
}

fn about_harm(harm: Harm) -> Finding {
    let what = match harm.kind {
        HarmKind::Killed => "a run was killed for memory".into(),
        HarmKind::Squeezed(Squeeze::Thrashed) => {
            "a run kept reading the same files from disk".into()
        }
        HarmKind::Squeezed(Squeeze::HeapFull) => "a run's heap was full".into(),
        HarmKind::Failed => format!("{} failed", counted(harm.runs, "run")),
    };
    let event = format!(
        "{what} under {}, which is less than any successful run had",
        harm.limit
    );
    if !harm.is_confirmed() {
        let message =
            format!("{event}, so memory is not lowered until a run succeeds at that size");
        let fix = format!(
            "if its log speaks of memory, go back with --memory {}MiB",
            harm.way_back().whole_mib()
        );
        return Finding::new(Code::FailedAfterCut, message).fix(fix);
    }
    let advice = match harm.last_good_limit {
        Some(limit) => format!("the last size that worked was {limit}"),
        None => "the successful runs had no limit, so that size is at least doubled".into(),
    };
    Finding::new(Code::HarmedByCut, format!("{event}; {advice}"))
}

fn about_squeeze(squeeze: Squeeze) -> Finding {
    match squeeze {
        Squeeze::Thrashed => {
            let message = "a run read more from disk a second time than its memory holds, so its \
                           cache did not fit and its true need is unknown";
            Finding::new(Code::Thrashed, message)
                .fix("if the files can never fit, state the size with --memory")
        }
        Squeeze::HeapFull => {
            let message = "a run's heap was full, and its runtime sizes the heap from the memory \
                           limit, so its true need is unknown";
            Finding::new(Code::HeapFull, message)
        }
    }
}

fn heap_follows_limit(
    heap: Heap,
    memory: &MemoryExplanation,
    recommended: Quantity,
    tasks: u32,
) -> Option<Finding> {
    let margin = 1.0 + f64::from(memory.safe_size.least_margin_percent(tasks)) / 100.0;
    let fixed_heap = whole_mib(memory.heap_needed?.scaled(margin));
    let with_setting = MemoryFloor::needed_for(fixed_heap) + memory.working_set;
    let mut message = format!(
        "{} takes {}% of the memory limit as its heap, so a lower limit would shrink the heap",
        runtime_name(heap.runtime),
        heap.limit_percent?
    );
    if Quantity::from(with_setting) < recommended {
        message += &format!(
            "; with {}, about {with_setting} would do after a new run",
            setting(heap.runtime, fixed_heap)
        );
    }
    Some(Finding::new(Code::HeapFollowsLimit, message))
}

fn runtime_name(runtime: Runtime) -> &'static str {
    match runtime {
        Runtime::Jvm => "the JVM",
        Runtime::Node => "Node.js",
        Runtime::Dotnet => ".NET",
        Runtime::Unknown => "the job's runtime",
    }
}

fn setting_name(runtime: Runtime) -> &'static str {
    match runtime {
        Runtime::Jvm => "-Xmx",
        Runtime::Node => "--max-old-space-size",
        Runtime::Dotnet => "DOTNET_GCHeapHardLimit",
        Runtime::Unknown => "the heap's size",
    }
}

/// Returns the setting that fixes the runtime's heap at `size`.
fn setting(runtime: Runtime, size: Bytes) -> String {
    let (name, mib) = (setting_name(runtime), size.whole_mib());
    match runtime {
        Runtime::Jvm => format!("{name}{mib}m"),
        Runtime::Node => format!("{name}={mib}"),
        Runtime::Dotnet => format!("{name}={:#x}", size.0),
        Runtime::Unknown => format!("a heap of {size}"),
    }
}
