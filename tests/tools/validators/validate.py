"""Prints `valid FILE` or `invalid FILE: WHY` for each job file. Exits with 1 if any is invalid."""

import json
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import botocore.session
import cfnlint.api
import jsonschema
import yaml
from botocore.validate import ParamValidator
from google.cloud import batch_v1
from google.protobuf.descriptor import Descriptor
from google.protobuf.json_format import ParseError

# What users strip before they register a definition.
NOT_INPUTS = {"jobDefinitionArn", "revision", "status", "containerOrchestrationType", "_comment"}


def aws_faults(operation: str, request: dict[str, Any]) -> list[str]:
    model = botocore.session.get_session().get_service_model("batch").operation_model(operation)
    inputs = {key: value for key, value in request.items() if key not in NOT_INPUTS}
    report = ParamValidator().validate(inputs, model.input_shape)
    return [report.generate_report()] if report.has_errors() else []


def as_gcloud_sends(value: Any, message: Descriptor) -> Any:
    """Wraps a lone value in a list where one belongs, but only below camelCase keys."""
    sent = dict(value)
    for field in message.fields:
        if field.json_name not in sent:
            continue
        inner = field.message_type
        if inner and (
            inner.GetOptions().map_entry or inner.full_name.startswith("google.protobuf")
        ):
            continue
        given = sent[field.json_name]
        items = given if isinstance(given, list) else [given]
        items = [as_gcloud_sends(item, inner) if inner else item for item in items]
        sent[field.json_name] = items if field.is_repeated else items[0]
    return sent


def gcp_faults(job: dict[str, Any]) -> list[str]:
    try:
        batch_v1.Job.from_json(json.dumps(as_gcloud_sends(job, batch_v1.Job.pb().DESCRIPTOR)))
    except ParseError as error:
        return [str(error)]
    return []


def ray_faults(cluster: dict[str, Any]) -> list[str]:
    path = distribution("ray").locate_file("ray/autoscaler/ray-schema.json")
    schema = json.loads(path.read_text())
    validator = jsonschema.validators.validator_for(schema)(schema)
    return [error.message for error in validator.iter_errors(cluster)]


def faults(text: str) -> list[str]:
    if "AWS::Batch::" in text:
        matches = cfnlint.api.lint(text)
        return [match.message for match in matches if match.rule.severity == "error"]
    file = yaml.safe_load(text)
    if "taskGroups" in file:
        return gcp_faults(file)
    if "cluster_name" in file:
        return ray_faults(file)
    if "computeEnvironmentName" in file:
        return aws_faults("CreateComputeEnvironment", file)
    if "jobQueue" in file:
        return aws_faults("SubmitJob", file)
    definitions = file.get("jobDefinitions", [file])
    return [fault for one in definitions for fault in aws_faults("RegisterJobDefinition", one)]


def main() -> int:
    found = {name: faults(Path(name).read_text()) for name in sys.argv[1:]}
    for name, own in found.items():
        print(f"invalid {name}: {own!r}" if own else f"valid {name}")
    return int(any(found.values()))


if __name__ == "__main__":
    sys.exit(main())
