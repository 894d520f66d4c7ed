"""The addresses. Each parses its request, calls a screen's object and answers in JSON."""

from __future__ import annotations

import json
import secrets
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from gpucomp import reports
from gpucomp.errors import GpucompError
from gpucomp.io.files import stamp
from gpucomp.reports.previews import printable
from gpucomp.server.duplicates import DuplicatesScreen
from gpucomp.server.inventory import id_of
from gpucomp.server.jobs import Job
from gpucomp.server.labels import LabelsScreen
from gpucomp.server.pictures import ServedItem
from gpucomp.server.refusals import Missing, in_words
from gpucomp.server.requests import Asked, body_of
from gpucomp.server.search import SearchScreen
from gpucomp.server.workspace import Workspace

#: The most bytes in an upload, and in any other request.
MOST_UPLOADED, _MOST_SENT = 64_000_000, 8_000_000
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
    """The three screens over one workspace.

    Args:
        wording: Rewrites the library's messages, as the command line does to show its flags.
    """

    def __init__(self, workspace: Workspace, wording: Callable[[str], str] = str) -> None:
        self.workspace, self._wording, self._run = workspace, wording, secrets.token_hex(4)
        self.search, self.review = SearchScreen(workspace), DuplicatesScreen(workspace)
        self.labelling = LabelsScreen(workspace)
        self.jobs: dict[str, Job[Any]] = {
            "gallery": workspace.opening,
            "duplicates": self.review.finding,
            "labels": self.labelling.auditing,
        }

    def app(self) -> Starlette:
        search, review, labelling = self.search, self.review, self.labelling
        get, post = partial(self._route, "GET"), partial(self._route, "POST")
        decoders = CapacityLimiter(_DECODERS)
        routes = [
            *(get(f"/{s}", lambda _: _file("index.html")) for s in ("", "duplicates", "labels")),
            get("/static/{name}", lambda a: _file(a.text("name"))),
            get("/pictures/{id}", self._picture, limiter=decoders),
            get("/api/status", self._status),
            post("/api/jobs/{job}/start", lambda a: self._job(a).start()),
            post("/api/jobs/{job}/stop", lambda a: self._job(a).stop()),
            # Search
            get("/api/items", self._items),
            get("/api/folders", self._folders),
            get("/api/classes", lambda _: labelling.classes()),
            get("/api/search", lambda a: search.for_item(a.text("item"), *a.query)),
            post("/api/search", self._search_upload, is_upload=True),
            # Duplicates
            get("/api/duplicates", lambda _: review.summary()),
            get("/api/groups", lambda a: review.listed(a.text("show"), a.span, a.text("group"))),
            get("/api/groups/{id}", lambda a: review.group(*map(a.text, ("id", "copy", "show")))),
            get("/differences/{id}", self._differences, limiter=decoders),
            post("/api/keep", lambda a: review.keep(a.text("id"))),
            post("/api/distinct", partial(self._set_distinct, True)),
            post("/api/alike", partial(self._set_distinct, False)),
            post("/api/move", self._move),
            post("/api/move-safe", lambda a: review.move_safe(a.text("plan"))),
            get("/api/moved", lambda a: review.moved.listed(a.span)),
            post("/api/restore", self._restore),
            # Labels
            get("/api/labels", lambda _: labelling.summary()),
            get("/api/findings", lambda a: labelling.findings(a.text("order"), a.span)),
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
        inventory = self.workspace.inventory
        wanted = np.ones(len(inventory), bool)
        if folder := asked.text("folder"):
            wanted &= inventory.in_folder(folder)
        if label := asked.text("label"):
            wanted &= self.labelling.with_label(inventory, label)
        positions = np.flatnonzero(wanted & self.workspace.shown_at_once(inventory))
        rows = list(map(inventory.card, positions[asked.span].tolist()))
        return {"total": len(positions), "rows": rows}

    def _folders(self, asked: Asked) -> dict[str, Any]:
        if self.workspace.is_index:  # It is about to be searchable, which this pass would put off.
            self.workspace.opening.wait(1)
        inventory = self.workspace.inventory
        shown = self.workspace.shown(inventory)
        return {"total": int(shown.sum()), "rows": inventory.tree(asked.text("folder"), shown)}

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

    def _label(self, asked: Asked) -> None:
        label = asked.text("label") if asked.has("label") else None
        self.labelling.decide(asked.text("id"), label, asked.text("shown"))

    def close(self) -> None:
        for job in self.jobs.values():
            job.stop()
        for job in self.jobs.values():
            job.wait()
        self.workspace.close()
