//! An ECS container's memory, vCPUs and GPUs.
//!
//! Batch accepts two forms. A *requirement* is an item of the list `resourceRequirements`. The
//! *legacy keys* `memory` and `vcpus` stand directly in the container.

use snugfit_engine::{
    finding::{Code, Finding, Severity},
    resource::{Setting, Value},
};
use snugfit_proto::{Bytes, MilliCpu};

use super::{amounts::Amounts, parameter::Parameter, source::Format};
use crate::{
    document::{Edit, Node, Problem},
    platform::{edit_target::EditTarget, field::Field},
};

/// The places in a file where an ECS container's memory and vCPUs are written.
#[derive(Clone)]
pub(super) struct Fields {
    pub(super) memory: ResourceField,
    pub(super) cpu: ResourceField,
    /// The next two free positions in `resourceRequirements`, for requirements that are missing.
    free_positions: [NewRequirement; 2],
    pub(super) parameters: Vec<Parameter>,
}

/// The places where one resource is written, or could be written, in each of the two forms.
#[derive(Clone)]
pub(super) struct ResourceField {
    requirement_type: &'static str,
    legacy_key: &'static str,
    requirement: Option<Requirement>,
    legacy: EditTarget,
    /// Whether this overrides a definition's requirement, which only another requirement can do.
    needs_requirement: bool,
}

/// The value of a requirement that the file already has.
#[derive(Clone)]
struct Requirement {
    target: EditTarget,
    /// Whether a new value is written as a number rather than as a string.
    is_number: bool,
}

/// The two keys of a requirement that would be added to the list.
#[derive(Clone)]
struct NewRequirement {
    requirement_type: EditTarget,
    value: EditTarget,
}

/// Reads what the container asks for. `document` is the root of the file, which declares any
/// CloudFormation parameters.
pub(super) fn read(
    container: &Field<'_>,
    format: Format,
    document: &Node,
) -> Result<(Amounts, Fields), Problem> {
    let list = container.at("resourceRequirements")?;
    let mut reader = Reader {
        container,
        requirements: list.items(),
        format,
        document,
        faults: Vec::new(),
        parameters: Vec::new(),
    };
    let (memory_value, memory_field) = reader.read_resource("MEMORY", "memory")?;
    let (cpu_value, cpu_field) = reader.read_resource("VCPU", "vcpus")?;
    let gpus = reader.read_gpus()?;
    let mib = memory_value
        .whole_number()
        .and_then(|mib| u32::try_from(mib).ok());
    let memory = memory_value.setting(mib, "a whole number of MiB, with no unit")?;
    let amounts = Amounts {
        memory: reader.mark_if_hidden(memory.map(|mib| Bytes::mib(mib.into()))),
        cpu: reader.mark_if_hidden(cpu_value.cpus()?),
        gpus,
        faults: reader.faults,
    };
    let free_positions = [0, 1].map(|offset| {
        let item = list.appended_item(offset);
        NewRequirement {
            requirement_type: item.peek("type").edit_target(),
            value: item.peek("value").edit_target(),
        }
    });
    let fields = Fields {
        memory: memory_field,
        cpu: cpu_field,
        free_positions,
        parameters: reader.parameters,
    };
    Ok((amounts, fields))
}

/// The reader of one container, which collects the faults and the parameters that it comes across.
struct Reader<'a> {
    container: &'a Field<'a>,
    requirements: Vec<Field<'a>>,
    format: Format,
    document: &'a Node,
    faults: Vec<Finding>,
    parameters: Vec<Parameter>,
}

impl<'a> Reader<'a> {
    /// Returns the value that is in force for one resource, and the places to write a new value to.
    fn read_resource(
        &mut self,
        requirement_type: &'static str,
        legacy_key: &'static str,
    ) -> Result<(Field<'a>, ResourceField), Problem> {
        let required_value = self.find_requirement(requirement_type)?;
        let legacy_value = self.container.at(legacy_key)?;
        let mut requirement = None;
        if let Some(value) = &required_value {
            if legacy_value.is_set() && self.format != Format::Submission {
                let message = format!(
                    "{legacy_key} and the {requirement_type} requirement are both set, and Batch \
                     may refuse that"
                );
                self.warn(value.line, message, &format!("remove {legacy_key}"));
            }
            // CloudFormation and Terraform turn a number into the string that the API wants.
            let accepts_numbers = matches!(self.format, Format::CloudFormation | Format::Terraform);
            let is_number = is_unquoted_number(value);
            if is_number && !accepts_numbers {
                let message = format!(
                    "the {requirement_type} requirement's value is a number, and the API takes \
                     only a string"
                );
                self.warn(value.line, message, "put it in quotes");
            }
            self.record_parameter(value);
            requirement = Some(Requirement {
                target: value.edit_target(),
                is_number: is_number && accepts_numbers,
            });
        }
        self.record_parameter(&legacy_value);
        let field = ResourceField {
            requirement_type,
            legacy_key,
            requirement,
            legacy: legacy_value.edit_target(),
            needs_requirement: false,
        };
        Ok((required_value.unwrap_or(legacy_value), field))
    }

    /// Returns the number of GPUs, or `None` if a placeholder hides it.
    fn read_gpus(&self) -> Result<Option<u32>, Problem> {
        let Some(value) = self.find_requirement("GPU")? else {
            return Ok(if self.has_hidden_type() {
                None
            } else {
                Some(0)
            });
        };
        Ok(match value.count()?.value {
            Value::Written(count) | Value::Default(count) => Some(count),
            Value::Unset => Some(0),
            Value::Placeholder => None,
        })
    }

    /// Returns the value of the requirement with the given type, if the container has one.
    fn find_requirement(&self, requirement_type: &str) -> Result<Option<Field<'a>>, Problem> {
        let mut matching = self.requirements.iter().filter(|item| {
            let item_type = item.peek("type").text();
            item_type.is_some_and(|text| text.eq_ignore_ascii_case(requirement_type))
        });
        let Some(first) = matching.next() else {
            return Ok(None);
        };
        if let Some(second) = matching.next() {
            let message = format!("{requirement_type} is required twice; keep one");
            return Err(Problem::at(second.line, message));
        }
        Ok(Some(first.at("value")?))
    }

    /// Returns whether a placeholder hides the type of some requirement, which may then be for any
    /// resource.
    fn has_hidden_type(&self) -> bool {
        self.requirements
            .iter()
            .any(|item| item.peek("type").literal().is_none())
    }

    /// Turns an unset value into a placeholder if a requirement with a hidden type may supply it.
    fn mark_if_hidden<T>(&self, mut setting: Setting<T>) -> Setting<T> {
        if matches!(setting.value, Value::Unset) && self.has_hidden_type() {
            setting.value = Value::Placeholder;
        }
        setting
    }

    fn record_parameter(&mut self, value: &Field<'_>) {
        if let Some(parameter) = Parameter::from_field(value, self.document) {
            self.parameters.push(parameter);
        }
    }

    fn warn(&mut self, line: usize, message: String, fix: &str) {
        let warning = Finding::with_severity(Code::IllegalShape, Severity::Warning, message);
        self.faults.push(warning.at(line).fix(fix));
    }
}

fn is_unquoted_number(value: &Field<'_>) -> bool {
    let is_number = |text: &str| text.parse::<f64>().is_ok();
    !value.is_quoted() && value.literal().is_some_and(is_number)
}

impl ResourceField {
    fn uses_legacy_key(&self) -> bool {
        self.legacy.now.is_some()
    }

    /// Records that this field of a submission overrides the field `defined` of its definition.
    ///
    /// Batch ignores a legacy key that overrides a requirement, and only warns of it in the
    /// console. In that case this unsets the submission's `setting` and returns a finding.
    pub(super) fn apply_override<T>(
        &mut self,
        defined: &Self,
        setting: &mut Setting<T>,
    ) -> Option<Finding> {
        self.needs_requirement = defined.requirement.is_some();
        let is_ignored =
            self.needs_requirement && self.uses_legacy_key() && self.requirement.is_none();
        if !is_ignored {
            return None;
        }
        setting.value = Value::Unset;
        let message = format!(
            "Batch ignores this {} override, because the definition uses resourceRequirements",
            self.legacy_key
        );
        let finding = Finding::new(Code::OverrideIgnored, message).at(setting.line);
        Some(finding.fix("override it in resourceRequirements"))
    }
}

impl Fields {
    /// Returns the edits that write the new amounts. An amount of `None` is left as it is.
    ///
    /// A container that uses the legacy keys keeps them. Converting a definition to requirements
    /// would disable the legacy overrides of everyone who submits it.
    pub(super) fn edits(&self, memory: Option<Bytes>, cpu: Option<MilliCpu>) -> Vec<Edit> {
        let mut new_values = Vec::new();
        if let Some(cpu) = cpu {
            new_values.push((&self.cpu, f64::from(cpu).to_string()));
        }
        if let Some(memory) = memory {
            new_values.push((&self.memory, memory.whole_mib().to_string()));
        }

        let container_is_legacy = self.memory.uses_legacy_key() || self.cpu.uses_legacy_key();
        let mut free_positions = self.free_positions.iter();
        let mut edits = Vec::new();
        for (field, value) in new_values {
            let legacy_key_suffices =
                container_is_legacy && field.requirement.is_none() && !field.needs_requirement;
            if legacy_key_suffices || field.uses_legacy_key() {
                edits.push(write_number(&field.legacy, &value));
            }
            if let Some(requirement) = &field.requirement {
                edits.push(if requirement.is_number {
                    write_number(&requirement.target, &value)
                } else {
                    requirement.target.text(&value)
                });
            } else if !legacy_key_suffices && let Some(new) = free_positions.next() {
                edits.push(new.requirement_type.text(field.requirement_type));
                edits.push(new.value.text(&value));
            }
        }
        edits
    }
}

/// Writes a whole number as a number, and a fraction as a string.
fn write_number(target: &EditTarget, value: &str) -> Edit {
    match value.parse::<u64>() {
        Ok(number) => target.number(number),
        Err(_) => target.text(value),
    }
}
