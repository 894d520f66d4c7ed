import shutil
import threading
from pathlib import Path

import httpx
import pytest
from PIL import Image, ImageOps

from gpucomp.demo.copies import captioned
from gpucomp.io.samples import crops, photograph
from gpucomp.server import Server, Workspace
from gpucomp.similarity import Options

QUICK = Options(augment="none")


class Visit:
    """A server on a thread, and a client that asks it as its own page does."""

    def __init__(self, gallery, port=0, **settings):
        self.server = Server(Workspace(gallery, QUICK, **settings), port)
        self.origin = f"http://127.0.0.1:{self.server.port}"
        self.thread = threading.Thread(target=self.server.run)
        self.thread.start()
        self.client = self.stranger(headers={"Origin": self.origin})
        self.client.get(self.server.address())
        self.server.site.jobs["gallery"].wait()

    def stranger(self, **settings):
        """No connection is used twice, as the server may be closing one that has been idle."""
        settings["limits"] = httpx.Limits(max_keepalive_connections=0)
        return httpx.Client(
            base_url=self.origin, trust_env=False, verify=False, timeout=120, **settings
        )

    def get(self, path, status=200, **values):
        return _answer(self.client.get(f"/api/{path}", params=values), status)

    def post(self, path, status=200, **values):
        return _answer(self.client.post(f"/api/{path}", json=values), status)

    def upload(self, data, status=200, **values):
        return _answer(self.client.post("/api/search", content=data, params=values), status)

    def run(self, job):
        self.post(f"jobs/{job}/start")
        self.server.site.jobs[job].wait()
        return self.get("status")["jobs"][job]

    def ids(self):
        return {row["name"]: row["id"] for row in self.get("items", count=240)["rows"]}

    def stop(self):
        self.client.close()
        self.server.stop()
        self.thread.join()


def _answer(response, status):
    assert response.status_code == status, response.text
    return response.json() if status == 200 else response.json()["error"]


@pytest.fixture
def serve():
    visits = []

    def start(gallery, **settings):
        visits.append(Visit(gallery, **settings))
        return visits[-1]

    yield start
    for visit in visits:
        visit.stop()


@pytest.fixture(scope="session")
def _photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server") / "photos"
    names = {"cat": "chelsea", "coffee": "coffee", "rocket": "rocket", "astronaut": "astronaut"}
    own = {
        name: ImageOps.contain(Image.fromarray(photograph(sample)), (400, 400))
        for name, sample in names.items()
    }
    files = {
        **{f"album/{name}": image for name, image in own.items()},
        "backup/2020/cat-copy": own["cat"],
        "sent/cat-small": own["cat"].reduce(2),
        "sent/cat-meme": captioned(own["cat"].crop((20, 0, 380, 266)), "NOT AGAIN"),
        "backup/coffee-copy": own["coffee"],
    }
    for name, image in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{name}.jpg", quality=92)
    return folder


@pytest.fixture
def photos(_photos, tmp_path):
    """Four photographs. The cat has an identical, a smaller and an edited copy; the coffee, one."""
    return Path(shutil.copytree(_photos, tmp_path / "photos"))


@pytest.fixture
def labelled(tmp_path):
    """36 crops in the folders of their six photographs, but `7.png`, of the cat, is in `coffee`."""
    stack, labels = crops(36, 128)
    labels[7] = "coffee"
    for number, (pixels, label) in enumerate(zip(stack, labels, strict=True)):
        (tmp_path / "crops" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "crops" / label / f"{number}.png")
    return tmp_path / "crops"


@pytest.fixture
def unsorted(tmp_path):
    """Three crops of each of four photographs in their folders, and 24 of six in `new`."""
    for number, (pixels, label) in enumerate(zip(*crops(36, 64), strict=True)):
        is_example = number < 18 and number % 6 not in (3, 5)
        (folder := tmp_path / "crops" / (label if is_example else "new")).mkdir(
            exist_ok=True, parents=True
        )
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return tmp_path / "crops"


def contents(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file()
    }
