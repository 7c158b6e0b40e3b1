//! One ECS container's memory, vCPUs and GPUs, in whichever spelling they are found.

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    resource::{Setting, Value},
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{eks, source::Format};
use crate::{
    document::{Edit, Node, Path, Problem},
    platform::{edit_target::EditTarget, field::Field},
};

pub(super) struct Resources {
    pub(super) memory: Setting<Bytes>,
    pub(super) cpu: Setting<MilliCpu>,
    /// `None` if a placeholder hides it.
    pub(super) gpus: Option<u32>,
    pub(super) writer: Writer,
    pub(super) faults: Vec<Finding>,
}

#[derive(Clone)]
pub(super) enum Writer {
    Ecs(Box<Ecs>),
    Eks(Box<eks::Spots>),
}

#[derive(Clone)]
pub(super) struct Ecs {
    pub(super) memory: Spelling,
    pub(super) cpu: Spelling,
    /// The type and the value of the next two requirements, should they have to be added.
    additions: [[EditTarget; 2]; 2],
    pub(super) parameters: Vec<Parameter>,
}

/// Where one resource is written.
#[derive(Clone)]
pub(super) struct Spelling {
    /// In `resourceRequirements`, with whether it is written as a number.
    listed: Option<(EditTarget, bool)>,
    legacy: EditTarget,
    /// This is an override, and the definition's requirement beats a legacy one.
    pub(super) must_be_listed: bool,
}

impl Spelling {
    pub(super) fn is_listed(&self) -> bool {
        self.listed.is_some()
    }

    pub(super) fn is_legacy(&self) -> bool {
        self.legacy.now.is_some()
    }
}

/// A CloudFormation parameter whose default holds a number.
#[derive(Clone)]
pub(super) struct Parameter {
    pub(super) name: String,
    pub(super) path: Path,
    pub(super) line: usize,
    is_shared: bool,
    range: [Option<f64>; 2],
    allowed: Option<Vec<String>>,
}

impl Parameter {
    fn of(field: &Field<'_>, template: &Node) -> Option<Self> {
        let name = field.parameter?;
        let declaration = template.get("Parameters")?.get(name)?;
        // The parser sees `${name}` with round brackets.
        let in_text = format!("$({name})");
        let uses = template.count_where(&|node| {
            node.reference() == Some(name)
                || node.text().is_some_and(|text| text.contains(&in_text))
        });
        let allowed = declaration.get("AllowedValues").and_then(Node::items);
        Some(Self {
            name: name.into(),
            path: field.path.clone(),
            line: field.line,
            is_shared: uses > 1,
            range: ["MinValue", "MaxValue"].map(|key| declaration.get(key)?.text()?.parse().ok()),
            allowed: allowed.map(|items| {
                items
                    .iter()
                    .filter_map(Node::text)
                    .map(String::from)
                    .collect()
            }),
        })
    }

    pub(super) fn refuses(&self, value: &str) -> Option<&'static str> {
        let (number, [least, most]) = (value.parse::<f64>().ok(), self.range);
        let is_listed = self
            .allowed
            .as_ref()
            .is_none_or(|allowed| allowed.iter().any(|one| one == value));
        if self.is_shared {
            Some("is used elsewhere too")
        } else {
            (!is_listed || number < least || (most.is_some() && number > most))
                .then_some("does not allow the new value")
        }
    }
}

impl Resources {
    pub(super) fn of_ecs(
        container: &Field<'_>,
        format: Format,
        root: &Node,
    ) -> Result<Self, Problem> {
        let list = container.at("resourceRequirements")?;
        let (items, mut faults) = (list.items(), Vec::new());
        let is_hidden = items
            .iter()
            .any(|item| item.peek("type").literal().is_none());
        let listed = |kind: &str| {
            let is_wanted = |item: &&Field<'_>| {
                item.peek("type")
                    .text()
                    .is_some_and(|text| text.eq_ignore_ascii_case(kind))
            };
            let mut found = items.iter().filter(is_wanted);
            match (found.next(), found.next()) {
                (_, Some(second)) => Err(Problem::at(
                    second.line,
                    format!("{kind} is required twice; keep one"),
                )),
                (first, None) => first.map(|item| item.at("value")).transpose(),
            }
        };
        let mut parameters = Vec::new();
        let mut read = |kind, key| {
            let (listed, legacy) = (listed(kind)?, container.at(key)?);
            if let Some(listed) = listed
                .as_ref()
                .filter(|_| legacy.is_set() && format != Format::Submission)
            {
                let message = format!(
                    "{key} and the {kind} requirement are both set, and Batch may refuse that"
                );
                faults.push(
                    Finding::with_severity(Code::IllegalShape, Severity::Warning, message)
                        .at(listed.line)
                        .fix(format!("remove {key}")),
                );
            }
            let is_bare = |value: &Field<'_>| {
                !value.is_quoted()
                    && value
                        .literal()
                        .is_some_and(|text| text.parse::<f64>().is_ok())
            };
            let takes_numbers = matches!(format, Format::CloudFormation | Format::Terraform);
            if let Some(value) = listed
                .as_ref()
                .filter(|value| is_bare(value) && !takes_numbers)
            {
                let message = format!(
                    "the {kind} requirement's value is a number, and the API takes only a string"
                );
                faults.push(
                    Finding::with_severity(Code::IllegalShape, Severity::Warning, message)
                        .at(value.line)
                        .fix("put it in quotes"),
                );
            }
            parameters.extend(
                listed
                    .iter()
                    .chain([&legacy])
                    .filter_map(|field| Parameter::of(field, root)),
            );
            let spelling = Spelling {
                listed: listed
                    .as_ref()
                    .map(|value| (value.edit_target(), takes_numbers && is_bare(value))),
                legacy: legacy.edit_target(),
                must_be_listed: false,
            };
            Ok::<_, Problem>((listed.unwrap_or(legacy), spelling))
        };
        let ((memory, memory_spelling), (cpu, cpu_spelling)) =
            (read("MEMORY", "memory")?, read("VCPU", "vcpus")?);
        fn unless_hidden<T>(setting: Setting<T>, is_hidden: bool) -> Setting<T> {
            match setting.value {
                Value::Unset if is_hidden => Setting {
                    value: Value::Placeholder,
                    ..setting
                },
                _ => setting,
            }
        }
        let mib = memory
            .whole_number()
            .and_then(|mib| u32::try_from(mib).ok());
        let gpus = listed("GPU")?.map(|value| value.count()).transpose()?;
        let addition =
            |skipped| ["type", "value"].map(|key| list.past_end(skipped).peek(key).edit_target());
        Ok(Self {
            memory: unless_hidden(
                memory
                    .setting(mib, "a whole number of MiB, with no unit")?
                    .map(|mib| Bytes::mib(mib.into())),
                is_hidden,
            ),
            cpu: unless_hidden(cpu.cpus()?, is_hidden),
            gpus: match gpus {
                Some(count) => count.get().or((!count.is_placeholder()).then_some(0)),
                None => (!is_hidden).then_some(0),
            },
            writer: Writer::Ecs(Box::new(Ecs {
                memory: memory_spelling,
                cpu: cpu_spelling,
                additions: [0, 1].map(addition),
                parameters,
            })),
            faults,
        })
    }
}

impl Writer {
    /// `None` leaves that resource alone.
    pub(super) fn edits(&self, memory: Option<Bytes>, cpu: Option<MilliCpu>) -> Vec<Edit> {
        match self {
            Self::Ecs(ecs) => ecs.edits(memory, cpu),
            Self::Eks(spots) => spots.edits(memory, cpu),
        }
    }
}

impl Ecs {
    /// Converting a definition to the newer spelling would disable its callers' legacy overrides.
    fn edits(&self, memory: Option<Bytes>, cpu: Option<MilliCpu>) -> Vec<Edit> {
        let is_legacy = self.memory.is_legacy() || self.cpu.is_legacy();
        let values = [
            ("VCPU", &self.cpu, cpu.map(|cpu| f64::from(cpu).to_string())),
            (
                "MEMORY",
                &self.memory,
                memory.map(|size| size.whole_mib().to_string()),
            ),
        ];
        let (mut edits, mut additions) = (Vec::new(), self.additions.iter());
        for (kind, spelling, value) in values {
            let Some(value) = value else { continue };
            let number = |spot: &EditTarget| {
                value
                    .parse::<u64>()
                    .map_or_else(|_| spot.text(&value), |whole| spot.number(whole))
            };
            let joins_legacy = is_legacy && !spelling.is_listed() && !spelling.must_be_listed;
            if spelling.is_legacy() || joins_legacy {
                edits.push(number(&spelling.legacy));
            }
            if let Some((spot, is_number)) = &spelling.listed {
                edits.push(if *is_number {
                    number(spot)
                } else {
                    spot.text(&value)
                });
            } else if let Some([type_spot, value_spot]) =
                (!joins_legacy).then(|| additions.next()).flatten()
            {
                edits.extend([type_spot.text(kind), value_spot.text(&value)]);
            }
        }
        edits
    }
}
