//! Makes a unit of one container, with what the other files say of it.

use snugfit_engine::{
    catalog::Tariff,
    finding::{Code, Finding, Severity},
    request::{Capacity, Constraints, Form, Request},
    resource::{Allocation, Resource, Resources, Setting, Value},
};
use snugfit_proto::MilliCpu;

use super::{
    capacity, check, eks,
    environment::Environment,
    job::{ComputeKind, Job, Spec},
    on_ec2::Surroundings,
    resources::{Spelling, Writer},
    source::Contents,
    unit::Container,
};
use crate::{
    platform::{Context, UnitInfo},
    prices::Cloud,
};

pub(super) struct Parts<'a> {
    pub(super) job: &'a Job,
    pub(super) spec: &'a Spec,
    pub(super) all: &'a Contents,
    pub(super) context: Context<'a>,
    /// For a submission, if its definition was given; otherwise the job itself.
    pub(super) definition: &'a Job,
    inherited: Option<&'a Spec>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(
        job: &'a Job,
        spec: &'a Spec,
        all: &'a Contents,
        context: Context<'a>,
    ) -> Self {
        let definition = all.definition_of(job);
        let inherited = definition.and_then(|definition| definition.counterpart(spec));
        Self {
            job,
            spec,
            all,
            context,
            definition: definition.unwrap_or(job),
            inherited,
        }
    }

    pub(super) fn assemble(&self) -> Container {
        let (job, spec) = (self.job, self.spec);
        let mut writer = spec.resources.writer.clone();
        let (info, request) = self.request(&mut writer);
        let ranges = job
            .containers
            .iter()
            .filter_map(|other| other.nodes.as_ref());
        let mut unit = Container {
            home: job.home.clone(),
            info,
            request,
            writer,
            instance_types: ranges
                .filter(|nodes| nodes.instance_type.get().is_some())
                .map(|nodes| nodes.instance_type_spot.clone())
                .collect(),
            pins: self.context.options.pin,
            read_only: job.read_only.clone(),
            launch: spec.launch.clone(),
            around: Surroundings::default(),
            faults: spec.resources.faults.clone(),
        };
        let line = unit.request.memory().line;
        let has_fraction = unit
            .request
            .cpu()
            .get()
            .is_some_and(|cpu| cpu < MilliCpu::cpus(1));
        let only_fargate = !self.all.environments.is_empty()
            && self
                .all
                .environments
                .iter()
                .all(|found| found.is_fargate == Some(true));
        match self.definition.compute_kind {
            _ if self.shape().is_pod => {
                unit.request.constraints.cpu_step = Some(eks::CPU_STEP);
                unit.request.capacity = Capacity::unknown(
                    line,
                    "what an EKS node leaves for pods depends on the cluster",
                );
            }
            ComputeKind::ManagedInstances => {
                unit.request.capacity =
                    Capacity::unknown(line, "ECS chooses managed instances by rules of its own")
            }
            ComputeKind::Fargate => self.place_on_fargate(&mut unit),
            ComputeKind::Unstated if has_fraction || only_fargate => {
                self.place_on_fargate(&mut unit)
            }
            ComputeKind::Ec2 | ComputeKind::Unstated => self.place_on_ec2(&mut unit),
        }
        unit.faults.extend(
            check::completeness(&unit.request).filter(|_| self.siblings().next().is_none()),
        );
        unit
    }

    /// The container as its definition has it.
    pub(super) fn shape(&self) -> &'a Spec {
        self.inherited.unwrap_or(self.spec)
    }

    /// The other containers of its task, as a submission leaves them.
    pub(super) fn siblings(&self) -> impl Iterator<Item = Allocation> {
        let own = self.shape();
        let task = if self.inherited.is_some() {
            self.definition
        } else {
            self.job
        };
        let others = task
            .containers
            .iter()
            .filter(move |other| !std::ptr::eq(*other, own) && other.range() == own.range());
        others.map(|other| {
            let layers = || {
                self.job
                    .containers
                    .iter()
                    .filter(|spec| spec.name == other.name && spec.range() == other.range())
                    .chain([other])
            };
            Allocation {
                memory: layers()
                    .find_map(|spec| spec.resources.memory.get())
                    .unwrap_or_default(),
                cpu: layers()
                    .find_map(|spec| spec.resources.cpu.get())
                    .unwrap_or_default(),
            }
        })
    }

    pub(super) fn request(&self, writer: &mut Writer) -> (UnitInfo, Request) {
        let (job, spec) = (self.job, self.spec);
        let (mut memory, mut cpu, mut findings) = (
            spec.resources.memory.clone(),
            spec.resources.cpu.clone(),
            Vec::new(),
        );
        if let Some(base) = self.inherited.map(|inherited| &inherited.resources) {
            if let (Writer::Ecs(own), Writer::Ecs(under)) = (writer, &base.writer) {
                findings.extend(lose_to(
                    &mut memory,
                    &mut own.memory,
                    &under.memory,
                    "memory",
                ));
                findings.extend(lose_to(&mut cpu, &mut own.cpu, &under.cpu, "vcpus"));
            }
            (memory, cpu) = (
                memory.or_default(base.memory.get()),
                cpu.or_default(base.cpu.get()),
            );
        }
        let has_siblings = self.siblings().next().is_some();
        let container = spec.name.as_deref().filter(|_| has_siblings);
        let title = job.home.title.as_deref().or(job.name.as_deref());
        let joined = |parts: &[Option<&str>]| {
            Some(
                parts
                    .iter()
                    .flatten()
                    .copied()
                    .collect::<Vec<_>>()
                    .join("/"),
            )
            .filter(|name| !name.is_empty())
        };
        let ranges_differ = job
            .containers
            .iter()
            .any(|other| other.range() != spec.range());
        let part = [spec.range().filter(|_| ranges_differ), container];
        let submitted = self
            .all
            .submissions_of(job)
            .filter_map(|other| other.counterpart(spec));
        let overriding = self
            .all
            .submissions_of(job)
            .find(|other| other.counterpart(spec).is_some_and(Spec::sets_numbers));
        let info = UnitInfo {
            name: joined(&[
                job.is_submission.then_some("submit"),
                title,
                part[0],
                part[1],
            ])
            .unwrap_or(spec.path.clone()),
            aliases: [
                title,
                job.name.as_deref(),
                spec.name.as_deref(),
                spec.range(),
                Some(&spec.path),
            ]
            .into_iter()
            .flatten()
            .map(String::from)
            .collect(),
            workload: spec
                .workload
                .clone()
                .or(self.shape().workload.clone())
                .or(joined(&[
                    job.name.as_deref().or(title),
                    container.or(spec.name.as_deref().filter(|_| !spec.is_pod)),
                ])),
            tasks: self
                .all
                .submissions_of(job)
                .chain([job])
                .filter_map(|own| own.array_size)
                .max(),
            is_overridden: overriding.is_some(),
            ..UnitInfo::default()
        };
        let request = Request {
            platform: "aws-batch",
            resources: Resources::default()
                .with_setting(Resource::Memory, memory)
                .with_setting(Resource::Cpu, cpu),
            machine: spec
                .nodes
                .as_ref()
                .map_or(Setting::unset(memory.line), |nodes| {
                    nodes.instance_type.clone()
                }),
            tasks_per_machine: Setting::unset(memory.line),
            capacity: Capacity::unknown(memory.line, "the machine is not known"),
            constraints: Constraints {
                time_limit: self
                    .all
                    .submissions_of(job)
                    .chain([job])
                    .filter_map(|own| own.time_limit)
                    .min(),
                cpu_is_fixed: self.shape().nodes.is_some() || spec.nodes.is_some(),
                cpu_step: Some(MilliCpu::cpus(1)),
                memory_is_limit: true,
                memory_floor: [spec, self.shape()]
                    .into_iter()
                    .chain(submitted)
                    .flat_map(|spec| &spec.floor)
                    .max_by_key(|floor| (floor.size.is_none(), floor.needed()))
                    .cloned(),
                sidecars: self
                    .siblings()
                    .fold(Allocation::default(), |sum, other| sum + other),
                may_be_overridden: !job.is_submission,
                overridden_by: overriding.map(|other| other.home.file_name.clone()),
                ..Constraints::default()
            },
            assumptions: findings,
        };
        (info, request)
    }

    /// Those of the job's own file first.
    pub(super) fn environments(&self, is_fargate: bool) -> Vec<&'a Environment> {
        let mut found: Vec<_> = self
            .all
            .environments
            .iter()
            .filter(|found| {
                found.is_fargate != Some(!is_fargate) && found.is_wished(self.context.options)
            })
            .collect();
        found.sort_by_key(|found| found.home.file != self.job.home.file);
        found
    }

    fn place_on_fargate(&self, unit: &mut Container) {
        let request = &mut unit.request;
        let load = request
            .allocation()
            .map(|own| own + request.constraints.sidecars);
        let environment = self
            .environments(true)
            .into_iter()
            .max_by_key(|found| found.max_vcpus.unwrap_or(u32::MAX));
        let tariff = environment.map_or(Tariff::OnDemand, |found| found.tariff);
        let spot = if tariff == Tariff::Spot {
            ", with Spot at its greatest discount"
        } else {
            ""
        };
        let message = format!(
            "Fargate's prices are {}'s in every region{spot}",
            Cloud::Aws.default_region()
        );
        let is_elsewhere = self.context.region(self.job.place.as_ref()).as_deref()
            != Some(Cloud::Aws.default_region());
        request
            .assumptions
            .extend((is_elsewhere || tariff == Tariff::Spot).then(|| {
                Finding::new(Code::RegionAssumed, message).fix("compare them with your bill")
            }));
        request.capacity =
            capacity::on_fargate(load, self.definition.arch, tariff, self.context.options);
        (request.constraints.form, request.constraints.cpu_step) = (Form::WholeSize, None);
        request.assumptions.extend(self.mismatch(true));
        unit.faults.extend(
            environment
                .zip(load)
                .and_then(|(found, load)| check::max_vcpus(request, found, load.cpu, 1)),
        );
        unit.faults.extend(check::numbers(request, true));
        unit.faults.extend(check::fargate(
            request,
            self.spec,
            load,
            self.siblings().next().is_none(),
        ));
    }

    /// That environments were given, and all for the other kind of capacity.
    pub(super) fn mismatch(&self, is_fargate: bool) -> Option<Finding> {
        let [own, other] = if is_fargate {
            ["Fargate", "EC2"]
        } else {
            ["EC2", "Fargate"]
        };
        let given = self
            .environments(!is_fargate)
            .into_iter()
            .next()
            .filter(|_| self.environments(is_fargate).is_empty())?;
        let message =
            format!("this job is for {own} and cannot run in {given}, which is for {other}");
        Some(
            Finding::with_severity(Code::EnvironmentAssumed, Severity::Warning, message)
                .fix("give the environment that it does run in"),
        )
    }
}

/// A legacy override loses to a definition's requirement, with only a warning in the console.
fn lose_to<T: Clone>(
    setting: &mut Setting<T>,
    own: &mut Spelling,
    under: &Spelling,
    key: &str,
) -> Option<Finding> {
    own.must_be_listed = under.is_listed();
    (own.must_be_listed && own.is_legacy() && !own.is_listed()).then(|| {
        setting.value = Value::Unset;
        let message = format!(
            "Batch ignores this {key} override, because the definition uses resourceRequirements"
        );
        Finding::new(Code::OverrideIgnored, message)
            .at(setting.line)
            .fix("override it in resourceRequirements")
    })
}
