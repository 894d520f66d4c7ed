"""The addresses. Each parses its request, calls a screen's object and answers in JSON."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from gpucomp import reports
from gpucomp.errors import GpucompError
from gpucomp.io.files import stamp
from gpucomp.reports.previews import printable
from gpucomp.server.browsing import BrowseScreen, Filters
from gpucomp.server.duplicates import DuplicatesScreen
from gpucomp.server.inventory import id_of
from gpucomp.server.jobs import Job
from gpucomp.server.labels.checking import LabelsScreen
from gpucomp.server.labels.ledger import Ledger, Relabelling
from gpucomp.server.labels.suggesting import UnlabelledScreen
from gpucomp.server.pictures import ServedItem
from gpucomp.server.refusals import Missing, Refusal, in_words
from gpucomp.server.requests import Asked, body_of
from gpucomp.server.search import SearchScreen
from gpucomp.server.workspace import Workspace

#: The most bytes in an upload, and in any other request.
MOST_UPLOADED, _MOST_SENT = 64_000_000, 8_000_000
_SCREENS = "", "duplicates", "labels", "unlabelled"
_LARGEST_SIDE = 4000
_DECODERS = 4  # Each may hold a whole photograph.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {
    file.name: file
    for file in (
        *Path(__file__).with_name("static").iterdir(),
        Path(reports.__file__).with_name("templates") / "theme.css",
    )
    if file.suffix in _MEDIA_TYPES
}


Handler: TypeAlias = Callable[[Asked], Any]


def _json(document: Any, status: int = 200) -> Response:
    return Response(json.dumps(document, allow_nan=False), status, media_type="application/json")


def _file(name: str) -> Response:
    if name not in _FILES:
        raise Missing("there is no such page")
    return Response(_FILES[name].read_bytes(), media_type=_MEDIA_TYPES[_FILES[name].suffix])


class Site:
    """The screens over one workspace.

    Args:
        wording: Rewrites the library's messages, as the command line does to show its flags.
    """

    def __init__(self, workspace: Workspace, wording: Callable[[str], str] = str) -> None:
        self.workspace, self._wording, self._run = workspace, wording, secrets.token_hex(4)
        self.search, self.review = SearchScreen(workspace), DuplicatesScreen(workspace)
        self.ledger = ledger = Ledger(workspace)
        self.checking, self.suggesting = LabelsScreen(ledger), UnlabelledScreen(ledger)
        self.browsing = BrowseScreen(ledger)
        self.jobs: dict[str, Job[Any]] = {
            "gallery": workspace.opening,
            "duplicates": self.review.finding,
            "labels": self.checking.auditing,
            "suggestions": self.suggesting.learning,
            "clusters": self.browsing.clusters.job,
            "issues": self.browsing.issues.job,
        }

    def app(self) -> Starlette:
        search, review, browsing = self.search, self.review, self.browsing
        get, post = partial(self._route, "GET"), partial(self._route, "POST")
        decoders = CapacityLimiter(_DECODERS)
        routes = [
            *(get(f"/{s}", lambda _: _file("index.html")) for s in _SCREENS),
            get("/static/{name}", lambda a: _file(a.text("name"))),
            get("/pictures/{id}", self._picture, limiter=decoders),
            get("/api/status", self._status),
            post("/api/jobs/{job}/start", lambda a: self._job(a).start()),
            post("/api/jobs/{job}/stop", lambda a: self._job(a).stop()),
            # Search
            get("/api/items", self._items),
            get("/api/folders", lambda a: browsing.folders(a.text("folder"))),
            get("/api/classes", lambda _: browsing.classes()),
            get("/api/clusters", lambda _: browsing.clusters.listed()),
            get("/api/issues", lambda _: browsing.issues.listed()),
            get("/api/search", lambda a: search.for_item(a.text("item"), *a.query)),
            post("/api/search", self._search_upload, is_upload=True),
            # Duplicates
            get("/api/duplicates", lambda _: review.summary()),
            get("/api/groups", self._groups),
            get("/api/groups/{id}", lambda a: review.group(*map(a.text, ("id", "copy", "show")))),
            get("/differences/{id}", self._differences, limiter=decoders),
            post("/api/keep", lambda a: review.keep(a.text("id"))),
            post("/api/unkeep", lambda a: review.keep(a.text("id"), is_chosen=False)),
            post("/api/distinct", partial(self._set_distinct, True)),
            post("/api/alike", partial(self._set_distinct, False)),
            post("/api/move", self._move),
            post("/api/move-safe", lambda a: review.move_safe(a.text("plan"))),
            get("/api/moved", lambda a: review.moved.listed(a.span)),
            post("/api/restore", self._restore),
            post("/api/move-again", lambda a: review.move_again(a.texts("ids"))),
            # Labels
            get("/api/labels", lambda _: self.checking.summary()),
            get("/api/findings", self._findings),
            get(
                "/api/unlabelled",
                lambda a: self.suggesting.summary(a.text("label"), a.text("round")),
            ),
            get("/api/suggested", self._suggested),
            post("/api/label", self._label),
        ]
        return Starlette(routes=routes)

    def _route(
        self,
        method: str,
        path: str,
        handler: Handler,
        is_upload: bool = False,
        limiter: CapacityLimiter | None = None,
    ) -> Route:
        """`handler` runs on a thread. It gives a response, or something to send as JSON."""

        async def endpoint(request: Request) -> Response:
            try:
                body = await body_of(request, MOST_UPLOADED if is_upload else _MOST_SENT)
                asked = Asked(request, body, is_upload)
                answer = await to_thread.run_sync(handler, asked, limiter=limiter)
                return answer if isinstance(answer, Response) else _json(answer)
            except ClientDisconnect:
                return Response(status_code=400)
            except (GpucompError, OSError, MemoryError) as error:
                status = getattr(error, "status", 400 if isinstance(error, GpucompError) else 500)
                return _json({"error": self._worded(in_words(error))}, status)

        return Route(path, endpoint, methods=[method])

    def _worded(self, message: str) -> str:
        return printable(self._wording(message))

    def _status(self, _: Asked) -> dict[str, Any]:
        """What tabs poll. `revision` changes whenever what they show may have."""
        workspace, meter = self.workspace, self.review.meter
        workspace.poll()
        jobs = {name: job.to_json() for name, job in self.jobs.items()}
        for job in jobs.values():
            job["error"] = self._worded(job["error"])
        inventory, edition = (
            workspace.inventory if workspace.listings else None,
            workspace.opening.last,
        )
        items = None if inventory is None else int(workspace.shown_at_once(inventory).sum())
        changes = workspace.listings, hash(workspace.aside.ids()), stamp(workspace.decisions.path)
        return {
            "name": printable(workspace.path.name),
            "path": printable(str(workspace.path)),
            "isIndex": workspace.is_index,
            "isChanging": workspace.is_changing,
            "items": items,
            "areImages": inventory is None or inventory.items.are_images,
            "unreadable": edition.unreadable if edition else 0,
            "uploadLimit": MOST_UPLOADED,
            "revision": id_of(repr((self._run, items, changes))),
            "jobs": jobs,
            "moving": meter and meter.to_json(),
        }

    def _job(self, asked: Asked) -> Job[Any]:
        if (name := asked.text("job")) not in self.jobs:
            raise Missing("there is no such job")
        return self.jobs[name]

    def _items(self, asked: Asked) -> dict[str, Any]:
        filters = {
            name: asked.text(name) for name in ("folder", "label", "cluster", "issue", "name")
        }
        return self.browsing.items(Filters(**filters), asked.span)

    def _groups(self, asked: Asked) -> dict[str, Any]:
        show, name, group = map(asked.text, ("show", "name", "group"))
        return self.review.listed(show, name, asked.span, group)

    def _findings(self, asked: Asked) -> dict[str, Any]:
        return self.checking.findings(asked.text("order"), asked.text("name"), asked.span)

    def _suggested(self, asked: Asked) -> dict[str, Any]:
        return self.suggesting.items(asked.text("label"), asked.text("round"), asked.span)

    def _search_upload(self, asked: Asked) -> dict[str, Any]:
        name = printable(asked.text("name")) or "the upload"
        return self.search.for_upload(asked.body, name, *asked.query)

    def _picture(self, asked: Asked) -> Response:
        item, inventory = asked.text("id"), self.workspace.inventory
        position = None if item in self.workspace.aside.ids() else inventory.find(item)
        picture = self.review.picture(item) if position is None else ServedItem(inventory, position)
        if picture is None:
            raise Missing("this item is no longer in the gallery")
        headers = {"ETag": f'"{picture.version}"', "Cache-Control": "private, no-cache"}
        if asked.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        data, media_type = picture.file(asked.number("side", 320, 16, _LARGEST_SIDE))
        return Response(data, headers=headers, media_type=media_type)

    def _differences(self, asked: Asked) -> Response:
        data, media_type = self.review.differences(asked.text("id"))
        return Response(data, media_type=media_type)

    def _set_distinct(self, distinct: bool, asked: Asked) -> None:
        self.review.set_distinct(asked.text("id"), asked.text("keeper"), distinct)

    def _move(self, asked: Asked) -> dict[str, Any]:
        return self.review.move(asked.text("keeper"), asked.texts("ids"), asked.texts("reviewed"))

    def _restore(self, asked: Asked) -> dict[str, Any]:
        return self.review.restore(asked.texts("ids") if asked.has("ids") else None)

    def _label(self, asked: Asked) -> dict[str, Any]:
        ids, labels, shown = map(asked.texts, ("ids", "labels", "shown"))
        if not 0 < len(ids) == len(labels) == len(shown):
            raise Refusal("ids, labels and shown must be lists of one length")
        return self.ledger.decide(list(map(Relabelling, ids, labels, shown)))

    def close(self) -> None:
        for job in self.jobs.values():
            job.stop()
        for job in self.jobs.values():
            job.wait()
        self.workspace.close()
