//! How Terraform's AWS provider names the fields of Batch's API. The readers of Terraform's modules
//! and of its JSON output both need this.

/// The attributes that hold JSON in a string.
pub(super) const JSON_ATTRIBUTES: [&str; 3] =
    ["container_properties", "ecs_properties", "node_properties"];

/// Returns the API's key for an attribute, if the two differ by more than their letter case.
pub(super) fn irregular_key(attribute: &str) -> Option<&'static str> {
    match attribute {
        "instance_type" => Some("instanceTypes"),
        "max_vcpus" => Some("maxvCpus"),
        _ => None,
    }
}
