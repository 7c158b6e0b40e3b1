//! Makes a unit of one container, with what the other files say of it.

use snugfit_proto::MilliCpu;

use super::{
    RESERVE, check, eks,
    environment::Environment,
    job::{Capacity, Job, Spec},
    market::{self, Search},
    resources::{Spelling, Writer},
    source::Contents,
    unit::{Container, Neighbour},
};
use crate::{
    catalog::{Cloud, Tariff},
    finding::Finding,
    placement::{Demand, Strategy},
    platform::{Form, Hosting, Request, Rules, Setting, Situation, Value, wishes::Place},
};

pub(super) struct Parts<'a> {
    job: &'a Job,
    spec: &'a Spec,
    all: &'a Contents,
    situation: Situation<'a>,
    /// For a submission, if its definition was given; otherwise the job itself.
    definition: &'a Job,
    inherited: Option<&'a Spec>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(
        job: &'a Job,
        spec: &'a Spec,
        all: &'a Contents,
        situation: Situation<'a>,
    ) -> Self {
        let definition = all.definition_of(job);
        let inherited = definition.and_then(|definition| definition.counterpart(spec));
        Self { job, spec, all, situation, definition: definition.unwrap_or(job), inherited }
    }

    pub(super) fn assemble(&self) -> Container {
        let (job, spec) = (self.job, self.spec);
        let mut writer = spec.resources.writer.clone();
        let request = self.request(&mut writer);
        let ranges = job.containers.iter().filter_map(|other| other.nodes.as_ref());
        let mut unit = Container {
            home: job.home.clone(),
            request,
            writer,
            instance_types: ranges
                .filter(|nodes| nodes.instance_type.get().is_some())
                .map(|nodes| nodes.instance_type_spot.clone())
                .collect(),
            environment: None,
            pins: self.situation.wishes.pin,
            neighbours: Vec::new(),
            read_only: job.read_only.clone(),
            reservations: Vec::new(),
            faults: spec.resources.faults.clone(),
        };
        let line = unit.request.memory.line;
        let has_fraction = unit.request.cpu.get().is_some_and(|cpu| cpu < MilliCpu::cpus(1));
        let only_fargate = !self.all.environments.is_empty()
            && self.all.environments.iter().all(|found| found.is_fargate);
        match self.definition.capacity {
            _ if self.shape().is_pod => {
                unit.request.rules.cpu_step = Some(eks::CPU_STEP);
                unit.request.hosting = Hosting::unknown(
                    line,
                    "what an EKS node leaves for pods depends on the cluster",
                );
            }
            Capacity::ManagedInstances => {
                unit.request.hosting =
                    Hosting::unknown(line, "ECS chooses managed instances by rules of its own")
            }
            Capacity::Fargate => self.place_on_fargate(&mut unit),
            Capacity::Unstated if has_fraction || only_fargate => self.place_on_fargate(&mut unit),
            Capacity::Ec2 | Capacity::Unstated => self.place_on_ec2(&mut unit),
        }
        unit.faults.extend(
            check::completeness(&unit.request).filter(|_| self.siblings().next().is_none()),
        );
        unit
    }

    /// The container as its definition has it.
    fn shape(&self) -> &'a Spec {
        self.inherited.unwrap_or(self.spec)
    }

    /// The other containers of its task, as a submission leaves them.
    fn siblings(&self) -> impl Iterator<Item = Demand> {
        let own = self.shape();
        let task = if self.inherited.is_some() { self.definition } else { self.job };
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
            Demand {
                memory: layers().find_map(|spec| spec.resources.memory.get()).unwrap_or_default(),
                cpu: layers().find_map(|spec| spec.resources.cpu.get()).unwrap_or_default(),
            }
        })
    }

    fn request(&self, writer: &mut Writer) -> Request {
        let (job, spec) = (self.job, self.spec);
        let (mut memory, mut cpu, mut findings) =
            (spec.resources.memory.clone(), spec.resources.cpu.clone(), Vec::new());
        if let Some(base) = self.inherited.map(|inherited| &inherited.resources) {
            if let (Writer::Ecs(own), Writer::Ecs(under)) = (writer, &base.writer) {
                findings.extend(lose_to(&mut memory, &mut own.memory, &under.memory, "memory"));
                findings.extend(lose_to(&mut cpu, &mut own.cpu, &under.cpu, "vcpus"));
            }
            (memory, cpu) = (memory.or_default(base.memory.get()), cpu.or_default(base.cpu.get()));
        }
        let has_siblings = self.siblings().next().is_some();
        let container = spec.name.as_deref().filter(|_| has_siblings);
        let title = job.home.title.as_deref().or(job.name.as_deref());
        let joined = |parts: &[Option<&str>]| {
            Some(parts.iter().flatten().copied().collect::<Vec<_>>().join("/"))
                .filter(|name| !name.is_empty())
        };
        let ranges_differ = job.containers.iter().any(|other| other.range() != spec.range());
        let part = [spec.range().filter(|_| ranges_differ), container];
        let overriding = self
            .all
            .submissions_of(job)
            .find(|other| other.counterpart(spec).is_some_and(Spec::sets_numbers));
        Request {
            unit: joined(&[job.is_submission.then_some("submit"), title, part[0], part[1]])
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
                .or(joined(&[job.name.as_deref().or(title), container])),
            machine: spec
                .nodes
                .as_ref()
                .map_or(Setting::unset(memory.line), |nodes| nodes.instance_type.clone()),
            tasks_per_machine: Setting::unset(memory.line),
            hosting: Hosting::unknown(memory.line, "the machine is not known"),
            rules: Rules {
                cpu_is_fixed: self.shape().nodes.is_some() || spec.nodes.is_some(),
                cpu_step: Some(MilliCpu::cpus(1)),
                memory_is_limit: true,
                memory_floor: spec
                    .floor
                    .iter()
                    .chain(&self.shape().floor)
                    .max_by_key(|floor| floor.size)
                    .cloned(),
                beside: self.siblings().fold(Demand::default(), |sum, other| sum + other),
                may_be_overridden: !job.is_submission,
                overridden_by: overriding.map(|other| other.home.file_name.clone()),
                ..Rules::default()
            },
            memory,
            cpu,
            findings,
        }
    }

    /// Those of the job's own file first.
    fn environments(&self, is_fargate: bool) -> Vec<&'a Environment> {
        let mut found: Vec<_> =
            self.all.environments.iter().filter(|found| found.is_fargate == is_fargate).collect();
        found.sort_by_key(|found| found.home.file != self.job.home.file);
        found
    }

    fn place_on_fargate(&self, unit: &mut Container) {
        let request = &mut unit.request;
        let load = request.demand().map(|own| own + request.rules.beside);
        let tariff = self.environments(true).first().map_or(Tariff::OnDemand, |found| found.tariff);
        let spot = if tariff == Tariff::Spot { ", with Spot at its greatest discount" } else { "" };
        let message =
            format!("Fargate's prices are {}'s in every region{spot}", Cloud::Aws.default_region());
        let is_elsewhere = self.situation.region(self.job.place.as_ref()).as_deref()
            != Some(Cloud::Aws.default_region());
        request.findings.extend(
            (is_elsewhere || tariff == Tariff::Spot).then(|| {
                Finding::note("region-assumed", message).fix("compare them with your bill")
            }),
        );
        request.hosting =
            market::on_fargate(load, self.definition.arch, tariff, self.situation.wishes);
        (request.rules.form, request.rules.cpu_step) = (Form::WholeSize, None);
        unit.faults.extend(check::numbers(request, true));
        unit.faults.extend(check::fargate(
            request,
            self.spec,
            load,
            self.siblings().next().is_none(),
        ));
    }

    fn place_on_ec2(&self, unit: &mut Container) {
        let (line, request) = (unit.request.memory.line, &mut unit.request);
        unit.faults.extend(check::numbers(request, false));
        let Some(gpus) = self.gpus().filter(|_| !request.machine.is_placeholder()) else {
            return request.hosting =
                Hosting::unknown(line, "a placeholder hides the GPUs or the instance type");
        };
        let environments = self.environments(false);
        let options =
            environments.iter().copied().map(Some).chain(environments.is_empty().then_some(None));
        let mut options: Vec<_> =
            options.map(|environment| self.search(request, environment, gpus)).collect();
        let is_alone = self.siblings().next().is_none();
        let is_hidden =
            |search: &Search<'_>| search.environment.is_some_and(|found| found.types.is_none());
        let position = options.iter().position(|(search, _)| {
            !is_hidden(search) && check::admission(request, search, is_alone).is_none()
        });
        let (search, assumptions) = options.swap_remove(
            position.or(options.iter().position(|(search, _)| is_hidden(search))).unwrap_or(0),
        );
        request.findings.extend(assumptions);
        request.findings.extend(
            assumed_environment(&search, environments.len()).map(|finding| finding.at(line)),
        );
        if let Some(environment) = search.environment.filter(|_| is_hidden(&search)) {
            return request.hosting = Hosting::unknown(
                line,
                format!("the instance types of {environment} are not known"),
            );
        }
        request.hosting = search.hosting();
        unit.environment = search.environment.cloned();
        if unit.pins {
            unit.neighbours = self.neighbours(search.environment);
        }
        unit.faults.extend(check::admission(request, &search, is_alone));
        unit.faults.extend(
            search
                .environment
                .iter()
                .flat_map(|found| found.faults(&search.prices))
                .map(|fault| fault.at(line)),
        );
        let totals =
            request.market().filter(|_| search.array_size.is_some() || search.nodes.is_some());
        let totals = totals.zip(search.load).and_then(|(market, load)| market.totals(load));
        unit.faults.extend(totals.map(|message| {
            Finding::note("per-task-total", message)
                .at(line)
                .fix("hold that against maxvCpus and your quota")
        }));
        let (region, tariff) =
            (self.situation.region(self.place(search.environment)), search.prices.origin.tariff);
        let reservations = self.all.reservations.iter();
        unit.reservations = reservations
            .map(|found| {
                (
                    found.id.clone(),
                    found.instance_type.clone(),
                    found.bar(region.as_deref(), tariff),
                )
            })
            .collect();
    }

    /// Of the whole task. `None` if a placeholder hides them.
    fn gpus(&self) -> Option<u32> {
        let task = |job: &Job| {
            let mut containers =
                job.containers.iter().filter(|other| other.range() == self.spec.range());
            containers
                .try_fold(0, |sum: u32, other| Some(sum.saturating_add(other.resources.gpus?)))
        };
        task(self.job).filter(|&count| count > 0).or(task(self.definition))
    }

    fn neighbours(&self, environment: Option<&'a Environment>) -> Vec<Neighbour> {
        let is_other = |job: &&Job| !std::ptr::eq(*job, self.job) && !self.all.merely_submits(job);
        let specs = self
            .all
            .jobs
            .iter()
            .filter(is_other)
            .flat_map(|job| job.containers.iter().map(move |spec| (job, spec)));
        let neighbour = |(job, spec): (&'a Job, &'a Spec)| {
            let other = Self::new(job, spec, self.all, self.situation);
            let is_on_ec2 = matches!(other.definition.capacity, Capacity::Ec2 | Capacity::Unstated)
                && !spec.is_pod;
            let request = other.request(&mut spec.resources.writer.clone());
            let (search, _) = other.search(&request, environment, other.gpus().unwrap_or(0));
            let name = format!("{} in {}", request.unit, job.home.file_name);
            let runs_now = is_on_ec2 && check::admission(&request, &search, true).is_none();
            Some(Neighbour {
                name,
                load: search.load.filter(|_| runs_now)?,
                gpus: search.gpus,
                instance_type: search.named_type(),
            })
        };
        specs.filter_map(neighbour).collect()
    }

    fn place(&self, environment: Option<&'a Environment>) -> Option<&'a Place> {
        environment.and_then(|found| found.place.as_ref()).or(self.job.place.as_ref())
    }

    /// With the assumptions behind its prices.
    fn search(
        &self,
        request: &Request,
        environment: Option<&'a Environment>,
        gpus: u32,
    ) -> (Search<'a>, Vec<Finding>) {
        let (place, mut assumptions) = (self.place(environment), Vec::new());
        let (region, tariff) = (
            self.situation.region(place),
            environment.map_or(Tariff::OnDemand, |found| found.tariff),
        );
        let search = Search {
            prices: self.situation.prices(Cloud::Aws, place, (tariff, RESERVE), &mut assumptions),
            environment,
            reservations: self
                .all
                .reservations
                .iter()
                .filter(|found| found.bar(region.as_deref(), tariff).is_none())
                .collect(),
            wishes: self.situation.wishes,
            load: request.demand().map(|own| own + request.rules.beside),
            gpus,
            array_size: self
                .job
                .array_size
                .or_else(|| self.all.submissions_of(self.job).find_map(|other| other.array_size)),
            nodes: self
                .spec
                .nodes
                .iter()
                .chain(&self.shape().nodes)
                .max_by_key(|nodes| (nodes.instance_type.get().is_some(), nodes.count)),
        };
        (search, assumptions)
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
        Finding::warning("override-ignored", message)
            .at(setting.line)
            .fix("override it in resourceRequirements")
    })
}

fn assumed_environment(search: &Search<'_>, given: usize) -> Option<Finding> {
    let note = |message: String, fix| Some(Finding::note("environment-assumed", message).fix(fix));
    let Some(environment) = search.environment else {
        let message = "no EC2 compute environment was given, so the machine and any saving are a guess from Batch's default families";
        return note(message.into(), "give the environment's file too")
            .filter(|_| search.named_type().is_none());
    };
    let unknown = environment.unknown_types(&search.prices);
    if !unknown.is_empty() {
        note(
            format!(
                "the catalog lacks {} of {environment}, so those are left out",
                unknown.join(", ")
            ),
            "correct the name, or see `recommend catalog import --help`",
        )
    } else if given > 1 {
        note(
            format!("of the environments given, the job is taken to run in {environment}"),
            "give only those of its queue, in their order",
        )
    } else if environment.types.is_some()
        && environment.pool(&search.prices).strategy == Strategy::Unpredictable
    {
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
