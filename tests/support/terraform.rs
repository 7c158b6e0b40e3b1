//! This module generates Terraform modules whose jobs state their memory in many different ways.

use std::collections::BTreeMap;

use super::{Sandbox, noise};

const FORMS: u64 = 5;
const SOURCES: u64 = 10;
/// The memory of the variables that only the command line of `tofu` gives a value.
pub(crate) const PASSED_MEMORY: u64 = 9999;

pub(crate) struct Job {
    pub(crate) name: String,
    /// The job's memory, or `None` if the files do not show it.
    pub(crate) memory: Option<u64>,
    /// Whether one literal decides this job's memory and nothing else.
    pub(crate) is_editable: bool,
}

impl Job {
    /// Returns the memory that the tests ask for, which differs from job to job.
    pub(crate) fn new_memory(&self) -> u64 {
        self.memory.unwrap_or(PASSED_MEMORY) - 5000
    }
}

#[derive(Default)]
pub(crate) struct Module {
    files: BTreeMap<String, String>,
    pub(crate) jobs: Vec<Job>,
}

impl Module {
    /// Returns a module with a job for each source of a value, in a form that the seed chooses.
    pub(crate) fn generate(seed: u64) -> Self {
        let mut module = Self::default();
        module.add(
            "main.tf",
            "variable \"shared\" {\n  default = 7000\n}\nvariable \"passed\" {}",
        );
        module.add(
            "main.tf",
            "locals {\n  base = { image = \"x\", command = [\"caf\u{e9} $${HOME}\"] }\n}",
        );
        for source in 0..SOURCES {
            module.add_job(
                source,
                (seed + source) % FORMS,
                7000 + noise(seed * SOURCES + source) % 999,
            );
        }
        if seed % 2 == 1 {
            for text in module.files.values_mut() {
                *text = text.replace('\n', "\r\n");
            }
        }
        module
    }

    pub(crate) fn in_sandbox(&self) -> Sandbox {
        let sandbox = Sandbox::new().with(".git/HEAD", "");
        for (name, text) in &self.files {
            sandbox.write(name, text);
        }
        sandbox
    }

    fn add(&mut self, file: &str, text: &str) {
        *self.files.entry(file.into()).or_default() += &format!("{text}\n");
    }

    fn add_job(&mut self, source: u64, form: u64, mib: u64) {
        let name = format!("job{source}");
        let mut job = Job {
            name: name.clone(),
            memory: Some(mib),
            is_editable: true,
        };
        let mut folder = String::new();
        let variable = |default: u64| format!("variable \"{name}\" {{\n  default = {default}\n}}");
        let mut expression = format!("var.{name}");
        match source {
            0 => expression = mib.to_string(),
            1 => self.add("variables.tf", &variable(mib)),
            2 | 3 => {
                self.add("variables.tf", &variable(1111));
                let is_overridden = source == 3;
                self.add(
                    "terraform.tfvars",
                    &format!("{name} = \"{}\"", if is_overridden { 2222 } else { mib }),
                );
                if is_overridden {
                    self.add("site.auto.tfvars", &format!("{name} = {mib} # MiB"));
                }
            }
            4 => {
                self.add(
                    "main.tf",
                    &format!("locals {{\n  {name} = {{ small = 512, large = {mib} }}\n}}"),
                );
                expression = format!("lookup(local.{name}, \"large\", 1)");
            }
            5 => {
                folder = "child/".into();
                self.add("child/main.tf", &variable(1111));
                self.add("child/main.tf", "locals {\n  base = { image = \"x\" }\n}");
                self.add(
                    "main.tf",
                    &format!("module \"child\" {{\n  source = \"./child\"\n  {name} = {mib}\n}}"),
                );
            }
            6 | 7 => {
                (expression, job.memory, job.is_editable) = ("var.shared".into(), Some(7000), false)
            }
            8 => (expression, job.is_editable) = (format!("var.shared + {}", mib - 7000), false),
            _ => (expression, job.memory, job.is_editable) = ("var.passed".into(), None, false),
        }
        let properties = self.properties(&format!("{folder}{name}.tftpl"), form, &expression);
        let resource = format!(
            "resource \"aws_batch_job_definition\" \"{name}\" {{\n  name = \"{name}\"\n  type = \"container\"\n  \
             container_properties = {properties}\n}}"
        );
        self.add(&format!("{folder}jobs.tf"), &resource);
        self.jobs.push(job);
    }

    fn properties(&mut self, template: &str, form: u64, memory: &str) -> String {
        let json = |memory: &str| {
            format!(
                r#"{{"image": "x", "resourceRequirements": [{{"type": "VCPU", "value": "1"}}, {{"type": "MEMORY", "value": "${{{memory}}}"}}]}}"#
            )
        };
        match form {
            0 => format!(
                "jsonencode({{\n    image = \"x\"\n    resourceRequirements = [\n      {{ type = \"VCPU\", value = \"1\" }},\n      \
                 {{ type = \"MEMORY\", value = tostring({memory}) }}\n    ]\n  }})"
            ),
            1 => format!("<<EOT\n{}\nEOT", json(memory)),
            2 => format!(
                "<<-EOT\n    {{\n      \"image\": \"x\", \"vcpus\": 1,\n      \"memory\": ${{{memory}}}\n    }}\n  EOT"
            ),
            3 => {
                self.add(template, &json("mib"));
                let file = template.rsplit('/').next().unwrap();
                format!("templatefile(\"${{path.module}}/{file}\", {{ mib = {memory} }})")
            }
            _ => format!(
                "jsonencode(merge(local.base, {{ \"vcpus\" : 1, \"memory\" : tonumber({memory}) }}))"
            ),
        }
    }
}
