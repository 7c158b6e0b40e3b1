//! Finds the environment that a container runs in on EC2, and what else a change there affects.

use snugfit_engine::{
    catalog::{Machine, Tariff},
    finding::{Code, Finding, Severity},
    placement::Strategy,
    request::{Capacity, Request},
    resource::Allocation,
};

use super::{
    RESERVE,
    assemble::Parts,
    capacity::Search,
    check,
    environment::Environment,
    job::{ComputeKind, Job, Spec},
    reservation::Reservation,
    unit::Container,
};
use crate::{platform::context::Place, prices::Cloud};

#[derive(Default)]
pub(super) struct Surroundings {
    pub(super) environment: Option<Environment>,
    /// Nothing says that the job is for EC2.
    pub(super) may_be_fargate: bool,
    /// The given environments that can run the job now and will not be edited, with their types.
    others: Vec<(String, Vec<Machine>)>,
    /// With `--pin`, the other given jobs that may run in the environment now.
    neighbours: Vec<Neighbour>,
    /// Each with why it cannot be used.
    reservations: Vec<(Reservation, Option<&'static str>)>,
}

struct Neighbour {
    name: String,
    /// With its GPUs. `None` if a placeholder hides any of it.
    needs: Option<(Allocation, u32)>,
    instance_type: Option<String>,
}

impl Surroundings {
    pub(super) fn displaced_by(&self, pinned: &Machine) -> Option<Finding> {
        let fits = |(load, gpus): (Allocation, u32)| {
            load.times_within(pinned.usable, pinned.cpus) > 0 && gpus <= pinned.gpu_count
        };
        let is_displaced = |other: &&Neighbour| {
            !other.needs.is_some_and(fits)
                || other
                    .instance_type
                    .as_ref()
                    .is_some_and(|name| *name != pinned.name)
        };
        let Neighbour { name, needs, .. } = self.neighbours.iter().find(is_displaced)?;
        let asks = needs.map_or("whose needs are not known".into(), |(load, _)| {
            format!("which asks for {load}")
        });
        let message = format!(
            "pinned to {}, the environment might no longer run {name}, {asks}",
            pinned.name
        );
        Some(
            Finding::new(Code::BreaksJob, message)
                .fix("leave --pin out, or give this job an environment of its own"),
        )
    }

    /// The job's queue is not known, so it may have only this one.
    pub(super) fn outgrown_by(&self, load: Allocation) -> Option<Finding> {
        let holds = |machine: &Machine| load.times_within(machine.usable, machine.cpus) > 0;
        let (name, _) = self
            .others
            .iter()
            .find(|(_, machines)| !machines.iter().any(holds))?;
        let message = format!("{name} can run the job now, and could not run {load}");
        Some(
            Finding::new(Code::BreaksJob, message)
                .fix("add a larger type to it, or say with --environment where the job runs"),
        )
    }

    pub(super) fn reservation_notes(&self, machine: Option<&Machine>) -> Vec<Finding> {
        let notes = self.reservations.iter().map(
            |(
                Reservation {
                    id, instance_type, ..
                },
                bar,
            )| {
                let unused = |why: &str| {
                    Finding::new(
                        Code::ReservationUnused,
                        format!("reservation {id} is not used: {why}"),
                    )
                };
                match (bar, machine.and_then(|machine| machine.prepaid.as_ref())) {
                (Some(why), _) => unused(why).fix("nothing, unless the job was meant to use it"),
                (None, Some(paid)) if paid.reservation == *id => Finding::new(Code::ReservationZone,
                    format!("reservation {id} is used only by instances in {}", paid.zone),
                )
                .fix("give the environment only subnets of that zone"),
                (None, _) => unused(&format!(
                    "it is for {instance_type}, and Batch does not seek out reservations"
                ))
                .fix(format!(
                    "if the job fits, --machine {instance_type} with --fill or --pin lands it there"
                )),
            }
            },
        );
        notes.collect()
    }
}

impl<'a> Parts<'a> {
    pub(super) fn place_on_ec2(&self, unit: &mut Container) {
        let (line, request) = (unit.request.memory().line, &mut unit.request);
        unit.faults.extend(check::numbers(request, false));
        if request.machine.is_placeholder() {
            request.capacity = Capacity::unknown(line, "the instance type is a placeholder");
            return;
        }
        // What does not fit without GPUs does not fit with them either.
        let gpus = self.gpus().unwrap_or(0);
        let mut runners = self
            .environments_by_fit(request, gpus)
            .into_iter()
            .peekable();
        let environment = runners.peek().map(|(environment, _)| *environment);
        let is_placed = self.gpus().is_some();
        let others = runners
            .skip(is_placed.into())
            .filter_map(|(other, machines)| Some((other.to_string(), machines?)))
            .collect();
        let search = self.search(request, environment, gpus);
        self.context.prices(
            Cloud::Aws,
            self.place(environment),
            (search.prices.origin.tariff, RESERVE),
            &mut request.assumptions,
        );
        request.assumptions.extend(
            self.mismatch(false)
                .or_else(|| assumption(&search))
                .map(|finding| finding.at(line)),
        );
        if let Some(environment) = environment.filter(|_| is_opaque(&search)) {
            request.capacity = Capacity::unknown(
                line,
                format!("the instance types of {environment} are not known, or not in the catalog"),
            );
            return;
        }
        request.capacity = if is_placed {
            search.capacity()
        } else {
            Capacity::unknown(line, "a placeholder hides the GPUs")
        };
        unit.faults
            .extend(faults(request, &search).map(|fault| Finding {
                line: fault.line.or(Some(line)),
                ..fault
            }));
        let (region, tariff) = (
            self.context.region(self.place(environment)),
            search.prices.origin.tariff,
        );
        unit.around = Surroundings {
            environment: environment.cloned(),
            may_be_fargate: self.definition.compute_kind == ComputeKind::Unstated && gpus == 0,
            others,
            neighbours: if unit.pins {
                self.neighbours(environment)
            } else {
                Vec::new()
            },
            reservations: self
                .all
                .reservations
                .iter()
                .map(|found| (found.clone(), found.bar(region.as_deref(), tariff)))
                .collect(),
        };
    }

    /// Those that can run the job come first and with their types, but one with GPUs only if it asks for them.
    fn environments_by_fit(
        &self,
        request: &Request,
        gpus: u32,
    ) -> Vec<(&'a Environment, Option<Vec<Machine>>)> {
        let rate = |environment: &'a Environment| {
            let search = self.search(request, Some(environment), gpus);
            let pool = environment.pool(&search.prices);
            let machines: Vec<_> = pool
                .machines()
                .filter(|machine| machine.gpu_count >= gpus)
                .cloned()
                .collect();
            let can_run = !is_opaque(&search) && check::admission(request, &search).is_none();
            let wastes_gpus =
                gpus == 0 && machines.iter().all(|machine| machine.gpu_type.is_some());
            (
                (!can_run, !is_opaque(&search), wastes_gpus),
                environment,
                (can_run && !wastes_gpus).then_some(machines),
            )
        };
        let mut rated: Vec<_> = self.environments(false).into_iter().map(rate).collect();
        rated.sort_by_key(|(rank, ..)| *rank);
        rated
            .into_iter()
            .map(|(_, environment, machines)| (environment, machines))
            .collect()
    }

    /// Of the whole task. `None` if a placeholder hides them.
    fn gpus(&self) -> Option<u32> {
        let task = |job: &Job| {
            let mut containers = job
                .containers
                .iter()
                .filter(|other| other.range() == self.spec.range());
            containers.try_fold(0, |sum: u32, other| {
                Some(sum.saturating_add(other.resources.gpus?))
            })
        };
        let own = task(self.job)?;
        if own > 0 {
            Some(own)
        } else {
            task(self.definition)
        }
    }

    fn neighbours(&self, environment: Option<&'a Environment>) -> Vec<Neighbour> {
        let others = self
            .all
            .jobs
            .iter()
            .filter(|job| !std::ptr::eq(*job, self.job) && self.all.has_units(job));
        let specs = others.flat_map(|job| job.containers.iter().map(move |spec| (job, spec)));
        let neighbour = |(job, spec): (&'a Job, &'a Spec)| {
            let other = Self::new(job, spec, self.all, self.context);
            let is_on_ec2 = matches!(
                other.definition.compute_kind,
                ComputeKind::Ec2 | ComputeKind::Unstated
            ) && !spec.is_pod;
            let (info, request) = other.request(&mut spec.resources.writer.clone());
            let search = other.search(&request, environment, other.gpus().unwrap_or(0));
            // A container that asks for nothing is covered by the others of its task.
            let is_covered = !spec.sets_numbers() && other.siblings().next().is_some();
            (is_on_ec2 && !is_covered && check::admission(&request, &search).is_none()).then(|| {
                Neighbour {
                    name: format!("{} in {}", info.name, job.home.file_name),
                    needs: search.load.zip(other.gpus()),
                    instance_type: search.named_type(),
                }
            })
        };
        specs.filter_map(neighbour).collect()
    }

    fn place(&self, environment: Option<&'a Environment>) -> Option<&'a Place> {
        environment
            .and_then(|found| found.place.as_ref())
            .or(self.job.place.as_ref())
    }

    fn search(
        &self,
        request: &Request,
        environment: Option<&'a Environment>,
        gpus: u32,
    ) -> Search<'a> {
        let place = self.place(environment);
        let (region, tariff) = (
            self.context.region(place),
            environment.map_or(Tariff::OnDemand, |found| found.tariff),
        );
        let in_other_ranges = || {
            self.job
                .containers
                .iter()
                .filter(|other| other.range() != self.spec.range())
                .map(|other| &other.resources)
        };
        Search {
            prices: self
                .context
                .prices(Cloud::Aws, place, (tariff, RESERVE), &mut Vec::new()),
            environment,
            reservations: self
                .all
                .reservations
                .iter()
                .filter(|found| found.bar(region.as_deref(), tariff).is_none())
                .collect(),
            options: self.context.options,
            load: request
                .allocation()
                .map(|own| own + request.constraints.sidecars),
            gpus,
            array_size: self.job.array_size.or_else(|| {
                self.all
                    .submissions_of(self.job)
                    .find_map(|other| other.array_size)
            }),
            nodes: self
                .spec
                .nodes
                .iter()
                .chain(&self.shape().nodes)
                .max_by_key(|nodes| (nodes.instance_type.get().is_some(), nodes.count)),
            other_ranges: Allocation {
                memory: in_other_ranges()
                    .filter_map(|other| other.memory.get())
                    .max()
                    .unwrap_or_default(),
                cpu: in_other_ranges()
                    .filter_map(|other| other.cpu.get())
                    .max()
                    .unwrap_or_default(),
            },
            is_ambiguous: self.environments(false).len() > 1,
        }
    }
}

/// None of the environment's types can be looked at.
fn is_opaque(search: &Search<'_>) -> bool {
    search
        .environment
        .is_some_and(|found| !search.prices.known().any(|machine| found.lists(machine)))
}

fn faults(request: &Request, search: &Search<'_>) -> impl Iterator<Item = Finding> {
    let of_environment = search
        .environment
        .map(|found| found.faults(&search.prices))
        .unwrap_or_default();
    let named = search
        .named_type()
        .and_then(|name| search.prices.find(&name));
    let unlisted = search
        .environment
        .zip(named)
        .filter(|(found, named)| !found.lists(named))
        .map(|(found, named)| {
            let message = format!("the job names {}, which {found} does not list", named.name);
            Finding::with_severity(Code::NeverScheduled, Severity::Warning, message)
                .at(request.machine.line)
                .fix("add it to instanceTypes")
        });
    let has_many_tasks = search.array_size.is_some() || search.nodes.is_some();
    let totals = request
        .machine_options()
        .zip(search.load)
        .filter(|_| has_many_tasks)
        .and_then(|(machine_options, load)| machine_options.describe_totals(load));
    let totals = totals.map(|message| {
        Finding::new(Code::PerTaskTotal, message).fix("hold that against maxvCpus and your quota")
    });
    [check::admission(request, search), unlisted, totals]
        .into_iter()
        .flatten()
        .chain(of_environment)
}

fn assumption(search: &Search<'_>) -> Option<Finding> {
    let note =
        |message: String, fix| Some(Finding::new(Code::EnvironmentAssumed, message).fix(fix));
    let Some(environment) = search.environment else {
        let message = "no usable compute environment was given, so the machine is a guess from Batch's default families";
        return note(message.into(), "give the environment's file too")
            .filter(|_| search.named_type().is_none());
    };
    let unknown = environment.unknown_types(&search.prices);
    if is_opaque(search) {
        None
    } else if !unknown.is_empty() {
        note(
            format!(
                "the catalog lacks {} of {environment}, so those are left out",
                unknown.join(", ")
            ),
            "correct the name, or see `recommend catalog import --help`",
        )
    } else if search.is_ambiguous {
        note(
            format!(
                "of the environments given, the job is taken to run in {environment}; --environment names another"
            ),
            "give --environment",
        )
    } else if environment.pool(&search.prices).strategy == Strategy::Unpredictable {
        note(
            format!(
                "under {}, Batch goes by what is available; the cheapest landing is shown",
                environment.strategy
            ),
            "list only types that you would be glad to get",
        )
    } else {
        None
    }
}
