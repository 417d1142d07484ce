"""git-http-backend, for the request that a handler of http.server has received."""

import subprocess

from harness.repo import GIT_ENV

COMMAND = ["git", "http-backend"]


def environment(root, request):
    path, _, query = request.path.partition("?")
    return GIT_ENV | {
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "REQUEST_METHOD": request.command,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
    }


def read_body(request):
    if request.headers.get("Transfer-Encoding") != "chunked":
        return request.rfile.read(int(request.headers.get("Content-Length", 0)))
    body = b""
    while size := int(request.rfile.readline(), 16):
        body += request.rfile.read(size + 2)[:-2]
    request.rfile.readline()
    return body


def relay(root, request, body):
    output = subprocess.run(
        COMMAND, input=body, env=environment(root, request), capture_output=True, check=False
    ).stdout
    head, _, content = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    respond(request, int(headers.pop("Status", "200")[:3]), headers, content)


def respond(request, status, headers, content=b""):
    request.send_response(status)
    for name, value in {**headers, "Content-Length": len(content)}.items():
        request.send_header(name, value)
    request.end_headers()
    request.wfile.write(content)
