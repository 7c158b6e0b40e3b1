//! A unit of a Terraform resource. Its platform does all the work, and its edits are then translated.

use std::{collections::BTreeMap, mem, rc::Rc};

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    request::{Change, Request},
    resource::MemoryFloor,
};
use snugfit_proto::{Bytes, Millis};

use super::{Expansion, batch::Role, configuration::Resource, hidden};
use crate::{
    document::Edit,
    platform::{
        Context, FileId, InstrumentOptions, PlacementOptions, ResolvedUnit, Rewrite, Unit, UnitInfo,
    },
};

pub(super) struct TerraformUnit {
    expansion: Rc<Expansion>,
    /// The resource that holds the unit, or `None` if the unit is in a file of its own, and at most
    /// its environment is in Terraform.
    resource: Option<usize>,
    inner: Box<dyn Unit>,
    info: UnitInfo,
    /// The note that says why the workload's name is only a stand-in, if it is.
    unnamed: Option<Finding>,
}

impl TerraformUnit {
    pub(super) fn new(
        expansion: Rc<Expansion>,
        resource: Option<usize>,
        inner: Box<dyn Unit>,
    ) -> Self {
        let mut info = inner.info().clone();
        let mut unnamed = None;
        if let Some(resource) = resource.map(|index| &expansion.configuration.resources[index]) {
            let declared = &resource.declared;
            let label = label_of(&declared.address);
            if declared.role == Role::GcpJob {
                info.aliases
                    .push(mem::replace(&mut info.name, declared.address.clone()));
                info.aliases.extend(declared.name.known_text());
            }
            if info.workload.is_none() {
                let name = declared.name.known_text().unwrap_or_else(|| label.clone());
                let message = match declared.name.why_unknown() {
                    Some(reason) => format!(
                        "the job's name is not known, since {reason}. Its runs are looked for under \"{name}\"; --workload gives the real name"
                    ),
                    None => format!(
                        "the job gets a new name each time that it is scheduled. Its runs are looked for \
                         under \"{name}\", which `recommend instrument` makes its workload"
                    ),
                };
                unnamed = Some(
                    Finding::new(Code::WorkloadUnnamed, message)
                        .at(expansion.sources.line(resource.span)),
                );
                info.workload = Some(name);
            }
            info.aliases.push(label);
        }
        Self {
            expansion,
            resource,
            inner,
            info,
            unnamed,
        }
    }

    /// Translates the edits of each Terraform resource, or else says where to make them by hand.
    fn translate(&self, rewrite: Rewrite) -> Rewrite {
        let mut by_file = BTreeMap::<FileId, Vec<&Edit>>::new();
        for (file, edit) in &rewrite.edits {
            by_file.entry(*file).or_default().push(edit);
        }
        let (mut edits, mut steps, mut refusal) = (Vec::new(), Vec::new(), None);
        for (file, of_file) in by_file {
            let Some(resource) = self.expansion.resource(file) else {
                steps.extend(of_file.iter().map(ToString::to_string));
                edits.extend(of_file.into_iter().map(|edit| (file, edit.clone())));
                continue;
            };
            steps.extend(
                of_file
                    .iter()
                    .map(|edit| self.expansion.describe_edit(resource, edit)),
            );
            match self.expansion.translate(resource, &of_file) {
                Ok(translated) => edits.extend(translated),
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        let by_hand = steps.join("; ");
        let obstacle = match (rewrite.obstacle, refusal) {
            (None, None) => {
                return Rewrite {
                    edits,
                    obstacle: None,
                };
            }
            (
                None
                | Some(Finding {
                    code: Code::Placeholder,
                    ..
                }),
                Some(reason),
            ) => {
                let finding = Finding::new(
                    Code::Terraform,
                    format!("nothing is edited, because {reason}"),
                );
                finding.fix(format!(
                    "give this job values of its own where it shares any, and then, {by_hand}"
                ))
            }
            (Some(obstacle), _) if obstacle.fix.is_none() && !steps.is_empty() => {
                obstacle.fix(by_hand)
            }
            (Some(obstacle), _) => obstacle,
        };
        Rewrite {
            edits: Vec::new(),
            obstacle: Some(obstacle),
        }
    }

    fn own_resource(&self) -> Option<&Resource> {
        Some(&self.expansion.configuration.resources[self.resource?])
    }
}

/// Returns the part of an address that a person would call the job by: the key of its instance, the
/// name of its module if its own is a generic one, or else its own name.
fn label_of(address: &str) -> String {
    if let Some(key) = address.rsplit('"').nth(1) {
        return key.into();
    }
    let mut names = address.rsplit('.').step_by(2);
    let own = names.next().unwrap_or(address);
    names.next().unwrap_or(own).into()
}

impl Unit for TerraformUnit {
    fn info(&self) -> &UnitInfo {
        &self.info
    }

    fn instrument(&self, options: &InstrumentOptions) -> (Rewrite, Vec<Finding>) {
        // The stand-in for a name that is not known must not be written, so the name itself is.
        let own_name = self
            .own_resource()
            .filter(|_| self.unnamed.is_some())
            .map(|it| it.declared.name.partial_text());
        let options = InstrumentOptions {
            name: options.name.clone().or(own_name),
            default_name: options.default_name.clone(),
            wrap: options.wrap.clone(),
        };
        let (rewrite, mut findings) = self.inner.instrument(&options);
        let mut rewrite = self.translate(rewrite);
        let severity = Severity::Error;
        findings.extend(rewrite.obstacle.take().map(|obstacle| Finding {
            severity,
            ..obstacle
        }));
        (rewrite, findings)
    }

    fn resolve(&self, context: Context<'_>) -> Box<dyn ResolvedUnit + '_> {
        let region = self
            .own_resource()
            .and_then(|resource| resource.region.clone());
        let options = PlacementOptions {
            default_region: region.or(context.options.default_region.clone()),
            ..context.options.clone()
        };
        let inner = self.inner.resolve(Context {
            options: &options,
            ..context
        });
        let mut request = inner.request().clone();
        request.assumptions.extend(self.unnamed.clone());
        if let Some(reason) = self
            .own_resource()
            .and_then(|it| hidden::memory_setting(&it.declared.value))
        {
            request.constraints.memory_floor = Some(MemoryFloor {
                size: None,
                settings: format!("a command or a variable that is not known ({reason})"),
                line: request.memory().line,
            });
        }
        Box::new(Resolved {
            unit: self,
            inner,
            request,
        })
    }
}

struct Resolved<'a> {
    unit: &'a TerraformUnit,
    inner: Box<dyn ResolvedUnit + 'a>,
    request: Request,
}

impl ResolvedUnit for Resolved<'_> {
    fn request(&self) -> &Request {
        &self.request
    }

    fn check(&self) -> Vec<Finding> {
        let mut findings = self.inner.check();
        if let (Some(resource), Some(line)) =
            (self.unit.own_resource(), self.request.placeholder_line())
            && let Some(reason) = hidden::size(&resource.declared.value)
        {
            let message = format!("the job's size is not known, since {reason}");
            findings.push(Finding::new(Code::Terraform, message).at(line));
        }
        findings
    }

    fn rewrite(&self, change: &Change) -> Rewrite {
        self.unit.translate(self.inner.rewrite(change))
    }

    fn rewrite_time_limit(&self, limit: Millis) -> Rewrite {
        self.unit.translate(self.inner.rewrite_time_limit(limit))
    }

    fn rewrite_disk(&self, size: Bytes) -> Rewrite {
        self.unit.translate(self.inner.rewrite_disk(size))
    }

    fn review(&self, change: &Change) -> Vec<Finding> {
        let mut findings = self.inner.review(change);
        let expansion = &self.unit.expansion;
        let rewrite = self.inner.rewrite(change);
        if self.unit.translate(rewrite.clone()).obstacle.is_some() {
            return findings;
        }
        let mut variables = Vec::new();
        for (file, edit) in &rewrite.edits {
            variables.extend(
                expansion
                    .resource(*file)
                    .and_then(|resource| expansion.edited_default(resource, edit)),
            );
        }
        if let Some(resource) = self.unit.own_resource()
            && expansion.is_named_by_variables(resource)
        {
            let message = format!(
                "the name {} is built from variables; if the module is also deployed with other values, \
                 those jobs may get this size too, whatever their inputs are",
                resource.declared.name.partial_text()
            );
            findings.push(Finding::new(Code::ParameterDefault, message));
        }
        variables.dedup();
        for name in variables {
            let message = format!(
                "the edit is to the default of var.{name}, which -var, TF_VAR_{name} or a \
                 workspace's own variables would override"
            );
            findings.push(Finding::new(Code::ParameterDefault, message));
        }
        findings
    }
}
