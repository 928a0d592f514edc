"""Runs the functions of `readers` and `other_writer` for the tests, which would otherwise pay seconds for each import.

`POST /FUNCTION` takes the arguments as a JSON object. The store's address and keys come from the environment.
"""

import json
import sys
import traceback
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import other_writer
import readers

FUNCTIONS: dict[str, Callable[..., Any]] = {
    name: getattr(module, name) for module in (readers, other_writer) for name in module.__all__
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        arguments = json.loads(self.rfile.read(int(self.headers["content-length"])))
        try:
            status, body = 200, json.dumps(FUNCTIONS[self.path[1:]](**arguments)).encode()
        # A panic in a reader's Rust code is no `Exception`.
        except BaseException:
            status, body = 500, traceback.format_exc().encode()
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
