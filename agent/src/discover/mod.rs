//! Finds the tasks on this machine. `docs/agent.md` says what counts as one.

mod cgroups;
mod cluster;
mod container;
mod docker;
mod exits;
mod process;
mod ray;
mod script;

pub(crate) use self::{
    cgroups::Cgroups,
    cluster::{JobStart, Jobs, Steps},
    container::{Container, Containers},
    docker::Docker,
    exits::Exits,
    process::{Newcomers, Process},
    ray::{RayFlags, RayNode},
    script::Script,
};
