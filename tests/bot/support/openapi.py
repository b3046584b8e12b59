"""GitHub's OpenAPI description, as a judge of requests and a mould for answers."""

import json

from jsonschema import Draft4Validator

_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False}


class Description:
    def __init__(self, path):
        self._document = json.loads(path.read_bytes(), object_hook=_with_null)

    def check_request(self, template, request):
        operation = self._document["paths"][template][request.method.lower()]
        parameters = map(self._resolved, operation["parameters"])
        known = {p["name"]: p["schema"] for p in parameters if p["in"] == "query"}
        for name, value in request.query.items():
            schema = known[name]
            self._validate(int(value) if schema["type"] == "integer" else value, schema)
        if "requestBody" in operation:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            self._validate(request.json, {**schema, "additionalProperties": False})
        else:
            assert not request.body

    def answer(self, template, method, status, facts):
        """`facts`, which may name only described fields, filled up to a valid answer."""
        response = self._document["paths"][template][method.lower()]["responses"][str(status)]
        schema = self._resolved(response)["content"]["application/json"]["schema"]
        answer = self._filled(schema, facts)
        self._validate(answer, schema)
        return answer

    def _filled(self, schema, facts):
        schema = self._resolved(schema)
        if isinstance(facts, list):
            return [self._filled(schema["items"], item) for item in facts]
        if not isinstance(facts, dict):
            return facts
        fields = schema.get("properties", {})
        blanks = {name: self._blank(fields[name]) for name in schema.get("required", ())}
        return blanks | {name: self._filled(fields[name], fact) for name, fact in facts.items()}

    def _blank(self, schema):
        schema = self._resolved(schema)
        if schema.get("nullable") is True:
            return None
        if "enum" in schema:
            return schema["enum"][0]
        if schema["type"] in _BLANKS:
            return _BLANKS[schema["type"]]
        return [] if schema["type"] == "array" else self._filled(schema, {})

    def _resolved(self, node):
        if "$ref" not in node:
            return node
        _, _, section, name = node["$ref"].split("/")
        return self._document["components"][section][name]

    def _validate(self, value, schema):
        Draft4Validator({**schema, "components": self._document["components"]}).validate(value)


def _with_null(node):
    """JSON Schema has no `nullable`."""
    if node.get("nullable") is True and isinstance(node.get("type"), str):
        node["type"] = [node["type"], "null"]
        if "enum" in node:
            node["enum"] = [*node["enum"], None]
    return node
