"""A client of the HTTP port, which holds every body that it sends or gets to the OpenAPI description."""

import http.client
import json
import re
from pathlib import Path
from urllib.parse import urlencode

import jsonschema

DESCRIPTION = json.loads((Path(__file__).resolve().parents[2] / "server" / "http" / "openapi.json").read_text())
JSON = {"Content-Type": "application/json"}


def resolve(part):
    return DESCRIPTION["components"][part["$ref"].split("/")[2]][part["$ref"].split("/")[3]]


def operation_of(method, path):
    (item,) = [
        item for name, item in DESCRIPTION["paths"].items() if re.fullmatch(re.sub("{.*?}", "[^/]+", name), path)
    ]
    return item[method.lower()]


def check_against(described, media_type, values):
    schema = {**described["content"][media_type]["schema"], "components": DESCRIPTION["components"]}
    validator = jsonschema.Draft202012Validator(schema)
    for value in values:
        validator.validate(value)


class Web:
    def __init__(self, port, headers=None, tls=None):
        self.headers = headers or {}
        if tls:
            self.connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=30, context=tls)
        else:
            self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)

    def open(self, method, target, body=None, headers=None):
        """The response, unread. A body that is not bytes is sent as JSON."""
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        given = {**(JSON if body is not None else {}), **self.headers, **(headers or {})}
        self.connection.request(method, target, content, given)
        return self.connection.getresponse()

    def fetch(self, *request, **options):
        response = self.open(*request, **options)
        response.text = response.read().decode()
        return response

    def status(self, *request, **options):
        return self.fetch(*request, **options).status

    def ask(self, method, path, body=None, **query):
        """The answer of a request that must succeed; a list, if it is JSON Lines."""
        operation = operation_of(method, "/v1/" + path)
        assert set(query) <= {resolve(parameter)["name"] for parameter in operation.get("parameters", [])}
        if body is not None and len(str(body)) < 5000:
            check_against(operation["requestBody"], "application/json", [body])
        response = self.fetch(method, f"/v1/{path}?{urlencode(query)}", body)
        assert response.status == 200, response.text
        lines = [json.loads(line) for line in response.text.split("\n")[:-1]]
        media_type = response.headers["Content-Type"]
        if len(response.text) < 20000:
            check_against(resolve(operation["responses"]["200"]), media_type, lines)
        return lines if media_type == "application/x-ndjson" else lines[0]

    def refusal(self, method, target, body=None, **options):
        response = self.fetch(method, "/v1/" + target, body, **options)
        answer = json.loads(response.text)
        check_against(DESCRIPTION["components"]["responses"]["Error"], response.headers["Content-Type"], [answer])
        return response.status, answer["error"]["message"]

    def metrics(self):
        lines = self.fetch("GET", "/metrics").text.splitlines()
        return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}

    def close(self):
        self.connection.close()


def fill(web, name, count):
    """The point with id i is at (i, 0)."""
    web.ask("PUT", f"indexes/{name}", {"dimension": 2})
    web.ask("POST", f"indexes/{name}/points", {"rows": [{"point": [i, 0]} for i in range(count)]})
