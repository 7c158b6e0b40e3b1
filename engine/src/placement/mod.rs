//! Where tasks can run: packing on cloud machines, and per-slot arithmetic on clusters.

mod candidates;
mod machine_options;
mod packing;
mod pool;
mod scheduler;

pub use self::{
    candidates::{Candidates, CustomTypes, SpeedFloor},
    machine_options::{CurrentPlacement, MachineOptions, WiderCandidates},
    packing::{Concurrency, Placement},
    pool::{Pool, Strategy},
    scheduler::{Per, RequestField, SchedulerRequest, SchedulerWording, Slots, Spread, Threads},
};
