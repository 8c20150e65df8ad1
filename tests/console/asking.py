"""Requests to a console, without a browser."""

import http.client
import json
from urllib.parse import urlsplit


def request(url, path="/", body=None, **headers):
    """A GET, or with a body a POST. The response has its bytes as `data`."""
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    try:
        sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("GET" if body is None else "POST", path, sent, {"Content-Type": "application/json", **named})
        response = connection.getresponse()
        response.data = response.read()
        return response
    finally:
        connection.close()


def ask(url, name, /, **body):
    response = request(url, f"/api/{name}", body)
    assert response.status == 200, response.data
    return json.loads(response.data)


def refusal(url, name, /, **body):
    response = request(url, f"/api/{name}", body)
    return response.status, json.loads(response.data)["error"]
