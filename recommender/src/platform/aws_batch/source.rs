//! Where a job or an environment comes from: its file, that file's format, and its region.

use crate::{
    document::Node,
    platform::{
        Context, FileId,
        context::Place,
        field::{Field, is_spelling_of},
    },
};

const DEFINITION_KEYS: [&str; 5] = [
    "jobDefinitionName",
    "containerProperties",
    "ecsProperties",
    "nodeProperties",
    "eksProperties",
];
const SUBMISSION_KEYS: [&str; 5] = [
    "jobDefinition",
    "containerOverrides",
    "ecsPropertiesOverride",
    "eksPropertiesOverride",
    "nodeOverrides",
];
const ENVIRONMENT_KEYS: [&str; 2] = ["computeEnvironmentName", "computeResources"];

/// The kinds of file that describe Batch's resources.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    /// The input of `aws batch register-job-definition`.
    Definition,
    /// The output of `aws batch describe-job-definitions`.
    DescribedDefinitions,
    /// The input of `aws batch submit-job`.
    Submission,
    /// The value of the AWS CLI's `--container-properties` or `--container-overrides`.
    BareContainer,
    /// The input of `aws batch create-compute-environment`.
    Environment,
    /// The output of `aws batch describe-compute-environments`.
    DescribedEnvironments,
    /// The input of `aws batch create-job-queue`.
    Queue,
    /// The output of `aws batch describe-job-queues`.
    DescribedQueues,
    /// The output of `aws ec2 describe-capacity-reservations`.
    Reservations,
    /// A CloudFormation template that has Batch resources.
    CloudFormation,
    /// The output of `terraform show -json`.
    Terraform,
}

impl Format {
    /// Recognises a format by the document's top-level keys. A misspelt key counts too, so that the
    /// file is parsed and the mistake is reported.
    pub(super) fn detect(root: &Node) -> Option<Self> {
        let entries = root.entries();
        let keys: Vec<&str> = entries.iter().filter_map(|(key, _)| key.text()).collect();
        let has = |wanted: &str| keys.iter().any(|key| is_spelling_of(wanted, key));
        if has("terraform_version") {
            Some(Self::Terraform)
        } else if has_cloudformation_resource(root) {
            Some(Self::CloudFormation)
        } else if has("jobDefinitions") {
            Some(Self::DescribedDefinitions)
        } else if has("jobQueues") {
            Some(Self::DescribedQueues)
        } else if has("jobQueueName") {
            Some(Self::Queue)
        } else if has("computeEnvironments") {
            Some(Self::DescribedEnvironments)
        } else if has("CapacityReservations") {
            Some(Self::Reservations)
        } else if DEFINITION_KEYS.into_iter().any(has) {
            Some(Self::Definition)
        } else if SUBMISSION_KEYS.into_iter().any(has) {
            Some(Self::Submission)
        } else if ENVIRONMENT_KEYS.into_iter().any(has) {
            Some(Self::Environment)
        } else if has("resourceRequirements") || (has("vcpus") && has("memory")) {
            Some(Self::BareContainer)
        } else {
            None
        }
    }
}

/// Returns whether the document is a template that declares any of Batch's resources.
fn has_cloudformation_resource(root: &Node) -> bool {
    let Some(resources) = root.get("Resources") else {
        return false;
    };
    resources.entries().iter().any(|(_, resource)| {
        let resource_type = resource.get("Type").and_then(Node::text);
        resource_type.is_some_and(|name| name.starts_with("AWS::Batch::"))
    })
}

/// The file in which a job or an environment was found.
pub(super) struct Source {
    pub(super) file: FileId,
    pub(super) file_name: String,
    /// Whether the file was given with `--context`. Such a file is never edited.
    pub(super) is_context: bool,
    pub(super) format: Format,
    /// The resource's logical id in CloudFormation, or its address in Terraform.
    pub(super) resource_id: Option<String>,
    /// Whether the document was computed from Terraform's `.tf` files.
    pub(super) is_computed: bool,
}

impl Source {
    /// Returns whether this call of `recommend` is allowed to write the file.
    pub(super) fn is_writable(&self, context: Context<'_>) -> bool {
        !self.is_context && context.may_write(self.file)
    }

    pub(super) fn is_terraform(&self) -> bool {
        self.format == Format::Terraform
    }
}

/// Returns the region from the first of the resource's `keys` that holds an ARN, which has the form
/// `arn:partition:service:region:...`.
pub(super) fn place_from_arn(resource: &Field<'_>, keys: &[&str]) -> Option<Place> {
    keys.iter().find_map(|key| {
        let arn = resource.peek(key);
        let region = arn.literal()?.strip_prefix("arn:")?.split(':').nth(2)?;
        Some(Place {
            region: region.into(),
            line: arn.line,
        })
    })
}
