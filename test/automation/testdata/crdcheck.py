"""Checks the object on standard input against the CRD in the named file."""

import sys

import jsonschema
import yaml


def forbid_unknown_fields(schema):
    """Does what kubectl's strict validation does, which JSON Schema leaves out."""
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    for child in schema.get("properties", {}).values():
        forbid_unknown_fields(child)
    if "items" in schema:
        forbid_unknown_fields(schema["items"])


with open(sys.argv[1], encoding="utf-8") as file:
    crd = yaml.load(file, yaml.CSafeLoader)["spec"]
given = yaml.safe_load(sys.stdin)
schemas = {
    (crd["group"] + "/" + version["name"], crd["names"]["kind"]): version["schema"]["openAPIV3Schema"]
    for version in crd["versions"]
    if version["served"]
}
schema = schemas[given["apiVersion"], given["kind"]]
forbid_unknown_fields(schema)
errors = [f"{list(error.path)}: {error.message}" for error in jsonschema.Draft4Validator(schema).iter_errors(given)]
sys.exit("\n".join(errors) or 0)
