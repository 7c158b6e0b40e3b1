//! This module works out what a script requests from Grid Engine at a given site.

use std::rc::Rc;

use snugfit_engine::{
    finding::{Code, Finding},
    placement::{RequestField, SchedulerRequest, Slots, Spread},
    resource::Measure,
};

use super::{
    directives::{PARALLEL_ENVIRONMENT, PREFIX, RESOURCE_PREFIX, SLOTS, UNKNOWN_SIZE},
    memory::{self, MemoryRequest},
    queues,
    resources::memory_resources,
    settings::{ParallelEnvironment, Settings},
    site::{self, GridEngineSite, QCONF},
    slot_range::SlotRange,
    wording::{self, Wording},
};
use crate::platform::{
    Consumable, Context, SiteCommands,
    cluster::{
        DirectiveTarget, Directives, NewDirective, OPEN_RANGE_END, Resolution, Script, Site,
    },
};

impl Site for GridEngineSite {
    fn measures(&self, script: &Script, commands: &SiteCommands) -> Vec<Measure> {
        let requests = memory_requests(script, self, commands);
        requests.iter().map(|request| request.measure).collect()
    }

    fn resolve(&self, script: &Script, context: Context<'_>) -> Resolution {
        let settings = self.settings(context.site);
        let requests = memory_requests(script, self, context.site);
        let fields = memory::fields(requests, settings, context);
        let mut assumptions = Vec::new();
        let slots = slots(script, self, context, &mut assumptions);
        let queues = queues::limits(settings, &script.directives);
        let refusal = missing_environment(script, self, context.site).or(queues.refusal);
        let mut faults = Vec::from_iter(refusal);
        faults.extend(unknown_resource(&script.directives, settings));
        assumptions.extend(context.site.time_out_of(QCONF));
        let target = |field| memory_target(field, &script.directives);
        Resolution {
            memory_targets: fields.iter().map(target).collect(),
            slots_target: DirectiveTarget {
                name: SLOTS.into(),
                if_missing: NewDirective::Impossible {
                    reason: "the script names no parallel environment; add `#$ -pe NAME 1`".into(),
                },
            },
            request: Rc::new(SchedulerRequest {
                fields,
                slots,
                heap: script.commands.memory_floor.clone(),
                threads: script.commands.threads.clone(),
                workers_follow_slots: script.commands.workers_follow_slots,
                has_sized_steps: false,
                wording: if script.commands.uses_mpi {
                    &Wording::ForMpi
                } else {
                    &Wording::Usual
                },
            }),
            hosts: settings.hosts.clone(),
            longest_time: queues.longest_time,
            queue_choices: queues::choices(settings, &script.directives),
            faults,
            check_memory: Box::new(|reviewed| {
                wording::check_multiplication(reviewed)
                    .or_else(|| wording::check_reservation(reviewed))
            }),
            assumptions,
        }
    }
}

/// Returns the parallel environment that the script names, if the site's settings describe it.
fn environment(
    script: &Script,
    site: &GridEngineSite,
    commands: &SiteCommands,
) -> Option<ParallelEnvironment> {
    let name = script.directives.get(PARALLEL_ENVIRONMENT)?;
    site.environment(&name.text, commands)
}

fn memory_requests(
    script: &Script,
    site: &GridEngineSite,
    commands: &SiteCommands,
) -> Vec<MemoryRequest> {
    // Son of Grid Engine adds up the resident memory of a job's processes, and the other variants
    // add up their address space.
    let is_son_of_grid_engine = match environment(script, site, commands) {
        Some(environment) if environment.is_son_of_grid_engine => true,
        _ => site.is_son_of_grid_engine(commands),
    };
    let address_space = Measure::AddressSpace {
        is_summed: !is_son_of_grid_engine,
    };
    memory::requests(&script.directives, site.settings(commands), address_space)
}

/// Returns an error if the script names a parallel environment that `qconf` does not list.
fn missing_environment(
    script: &Script,
    site: &GridEngineSite,
    commands: &SiteCommands,
) -> Option<Finding> {
    let token = script.directives.get(PARALLEL_ENVIRONMENT)?;
    let is_plain_name = token
        .text
        .chars()
        .all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if !is_plain_name || token.is_placeholder() || environment(script, site, commands).is_some() {
        return None;
    }
    let names = site::environment_names(commands);
    if names.is_empty() || names.contains(&token.text) {
        return None;
    }
    let message = format!(
        "the site has no parallel environment {:?}, so qsub refuses the job",
        token.text
    );
    let error = Finding::new(Code::BadDirective, message).at(token.line);
    Some(error.fix(format!("name one of {}", names.join(", "))))
}

/// Returns an error if the script requests a resource that `qconf -sc` does not list.
fn unknown_resource(directives: &Directives, settings: &Settings) -> Option<Finding> {
    let known = &settings.resource_names;
    let mut requested = directives.with_prefix(RESOURCE_PREFIX);
    let (name, value) =
        requested.find(|(name, _)| !name.contains('$') && !known.contains(*name))?;
    let nearest = known
        .iter()
        .min_by_key(|known| strsim::levenshtein(known, &name.to_lowercase()))?;
    let message = format!("the site has no resource {name:?}, so qsub refuses the job");
    let error = Finding::new(Code::BadDirective, message).at(value.line);
    Some(error.fix(format!(
        "`qconf -sc` lists the resources, of which {nearest} is the nearest"
    )))
}

fn memory_target(field: &RequestField, directives: &Directives) -> DirectiveTarget {
    let name = &field.name;
    let has_known_request = memory_resources().any(|resource| directives.contains(resource));
    let if_missing = match directives.get(UNKNOWN_SIZE) {
        // A new limit of another kind could kill the job, and would leave its request as it is.
        Some(request) if !has_known_request => NewDirective::Impossible {
            reason: format!(
                "the script has {:?}, which may be this site's way to request memory, so no \
                 {name} is added. If it is, change it by hand. If it is not, add a line such as \
                 `{PREFIX} -l {name}=1G`, and ask again",
                request.text
            ),
        },
        _ => NewDirective::StartsWith(format!("{PREFIX} -l {name}=")),
    };
    DirectiveTarget {
        name: name.clone(),
        if_missing,
    }
}

/// Returns the slots that the script requests. Any assumption is added to `assumptions`.
fn slots(
    script: &Script,
    site: &GridEngineSite,
    context: Context<'_>,
    assumptions: &mut Vec<Finding>,
) -> Slots {
    let directives = &script.directives;
    let range = directives.setting_or(SLOTS, SlotRange::parse, SlotRange::ONE_SLOT);
    let is_parallel = directives.contains(PARALLEL_ENVIRONMENT);
    let uses_mpi = script.commands.uses_mpi;
    let is_stated_per_slot = matches!(
        context.options.consumable,
        Some(Consumable::Yes | Consumable::No)
    );
    let spread = match environment(script, site, context.site) {
        Some(environment) => spread_in(environment, range.get()),
        None if !is_parallel => Spread::OneHost,
        None if is_stated_per_slot && !uses_mpi => {
            let message = "--consumable is taken to mean that all the slots are on one host";
            let fix = "give `qconf -sp NAME` as --context";
            assumptions.push(Finding::new(Code::OneHostAssumed, message).fix(fix));
            Spread::OneHost
        }
        None => Spread::Unknown,
    };
    Slots {
        count: range.map(|range| range.fewest),
        range_end: range.get().and_then(range_end),
        step: 1,
        spread,
        are_fixed: uses_mpi || spread != Spread::OneHost || !is_parallel,
        noun: "slot",
    }
}

/// Returns how the environment spreads a job's slots. An environment that puts a fixed number of
/// slots on each host needs only one host for a job that asks for no more than that number.
fn spread_in(environment: ParallelEnvironment, range: Option<SlotRange>) -> Spread {
    let most_slots = range.and_then(|range| range.most);
    match (environment.spread, most_slots) {
        (Spread::Anywhere { at_least }, Some(most)) if at_least > 1 && most <= at_least => {
            Spread::OneHost
        }
        (spread, _) => spread,
    }
}

/// Returns the upper end of the range as the engine takes it, or `None` for a single number.
fn range_end(range: SlotRange) -> Option<u32> {
    let end = range.most.unwrap_or(OPEN_RANGE_END);
    (end > range.fewest).then_some(end)
}
