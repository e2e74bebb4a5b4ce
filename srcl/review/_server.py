"""The server of the review page. It answers only this machine, and only with the token."""

from __future__ import annotations

import logging
import secrets
import sys
import webbrowser
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import click
import flask
import waitress
from flask import request
from werkzeug.exceptions import HTTPException

from srcl._common.errors import describe_error
from srcl.batch._reviews import NewerReviewError
from srcl.review._eyes import Eye, encode_photograph
from srcl.review._outputs import Updater, updaters
from srcl.review._study import OpenTable

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_MOST_BYTES, _LONGEST_NAME = 2**18, 60
# While a long table is rewritten, a request waits this long each time that it needs the GIL back.
_SWITCH_SECONDS = 5e-4


def serve(
    study: OpenTable, report: Path | None, reviewer: str, port: int, *, browser: bool
) -> bool:
    """Serve until Ctrl-C. Return whether all outputs then hold the reviews."""
    token, ticket = secrets.token_urlsafe(24), secrets.token_urlsafe(24)
    outputs = updaters(study, report)
    app = make_app(study, reviewer, outputs, token, ticket)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with ExitStack() as stack:
        stack.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_SECONDS)
        if study.store.latest():  # The last server may have been killed.
            table, *reports = outputs
            table.update()
            for output in reports:
                output.is_due.set()
        for output in outputs:
            stack.enter_context(output.running())
        server = waitress.create_server(app, host="127.0.0.1", port=port)
        stack.enter_context(closing(server))
        origin = f"http://127.0.0.1:{server.effective_port}"
        click.echo(f"Open {origin}/{token}/ to review {len(study.rows):,} photographs.")
        names = " and ".join(str(output.output) for output in outputs)
        click.echo(f"Reviews are saved in {study.store.path.name}, and go into {names}.")
        click.echo("Ctrl-C stops the server.")
        if browser:
            webbrowser.open(f"{origin}/{ticket}/")
        server.run()
    return not any(output.fault for output in outputs)


def make_app(
    study: OpenTable, reviewer: str, outputs: Sequence[Updater], token: str, ticket: str
) -> flask.Flask:
    """Every address starts with the token.

    Other users of a machine can read a browser's command line. So that gets the `ticket`, which
    leads to the token once.
    """
    app = flask.Flask(__name__, static_url_path=f"/{token}")
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=_MOST_BYTES)
    tickets, open_eye = {ticket}, lru_cache(maxsize=32)(partial(Eye.open, study))

    @app.before_request
    def admit() -> Any:
        given, own = request.path.split("/")[1], f"http://{request.host}"
        if request.headers.get("Origin", own if request.method == "GET" else None) != own:
            flask.abort(403, "Only the review page itself may ask this.")
        if given in tickets:
            tickets.clear()
            return flask.redirect(f"/{token}/")
        if not secrets.compare_digest(given.encode(), token.encode()):
            flask.abort(403, "This link is not valid. Open the one that srcl review printed last.")
        if (
            photograph := (request.view_args or {}).get("photograph")
        ) and photograph not in study.rows:
            flask.abort(404, "The table has no such photograph.")
        return None

    @app.after_request
    def protect(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    def who() -> str:
        name = " ".join(request.args.get("reviewer", reviewer).split())
        if not 0 < len(name) <= _LONGEST_NAME or "|" in name:
            raise ValueError(f"A reviewer's name has 1 to {_LONGEST_NAME} characters, and no |.")
        return name

    def sent() -> dict[str, Any]:
        if not isinstance(body := request.get_json(), dict):
            raise ValueError("The request is not a JSON object.")
        return body

    def progress() -> dict[str, Any]:
        faults = [output.fault for output in outputs if output.fault]
        return {"reviewer": who(), "reviewed": study.store.grades_by(who()), "faults": faults}

    @app.get(f"/{token}/")
    def page() -> Any:
        return app.send_static_file("index.html")

    @app.get(f"/{token}/study")
    def overview() -> Any:
        return study.overview | progress()

    @app.get(f"/{token}/eyes/<photograph>")
    def view(photograph: str) -> Any:
        return open_eye(photograph).view()

    @app.get(f"/{token}/eyes/<photograph>/photograph")
    def picture(photograph: str) -> Any:
        return flask.Response(encode_photograph(study, photograph), mimetype="image/jpeg")

    @app.get(f"/{token}/eyes/<photograph>/own")
    def own_work(photograph: str) -> Any:
        return open_eye(photograph).own_work(who())

    @app.post(f"/{token}/eyes/<photograph>/draft")
    def keep_draft(photograph: str) -> Any:
        study.store.keep_draft(photograph, who(), sent().get("draft"))
        return {}

    @app.post(f"/{token}/eyes/<photograph>/review")
    def save(photograph: str) -> Any:
        open_eye(photograph).save(who(), sent())
        for output in outputs:
            output.is_due.set()
        return progress()

    @app.errorhandler(NewerReviewError)
    def ask_again(error: NewerReviewError) -> Any:
        grade = error.latest.grade
        what = "with no grade" if grade is None else f"as {study.scale.format(grade)}"
        text = f"You have saved this eye {what} in another tab. Save again to replace that."
        return {"error": text, "latest": error.latest.number}, 409

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> Any:
        return {"error": error.description}, error.code

    @app.errorhandler(ValueError)
    @app.errorhandler(TypeError)
    @app.errorhandler(OSError)
    def fail(error: Exception) -> Any:
        return {"error": describe_error(error)}, 500 if isinstance(error, OSError) else 400

    return app
