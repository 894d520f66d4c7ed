import numpy as np

from gpucomp.execution import Resources, Runtime
from gpucomp.io.images import decoding, write_image
from gpucomp.io.items import Collection
from gpucomp.io.samples import crops
from gpucomp.similarity.gallery import Gallery
from gpucomp.similarity.gallery.rereading import Rereader
from gpucomp.similarity.methods import named


def test_a_changed_folder_gives_what_reading_it_afresh_does(tmp_path, monkeypatch, device):
    stack, _ = crops(8, 160)
    for number in (0, 2, 4, 6):
        write_image(tmp_path / f"{number}.png", stack[number])
    method, reader, read, decode = named("context"), Rereader(), [], decoding.decode
    with Runtime.open(Resources(device)) as runtime:
        reader.read(Collection.of(tmp_path), method, runtime)
        (tmp_path / "0.png").unlink()
        (tmp_path / "1.png").write_bytes(b"damaged")
        write_image(tmp_path / "3.png", stack[3])
        write_image(tmp_path / "4.png", stack[7])
        items = Collection.of(tmp_path)
        wanted = Gallery.read(items, method, runtime, local=True)
        monkeypatch.setattr(decoding, "decode", lambda *a: read.append(a[0][-5:]) or decode(*a))

        for expected in ({"1.png", "3.png", "4.png"}, {"1.png"}):
            found = reader.read(items, method, runtime)
            assert set(read) == expected
            assert found.names == wanted.names
            assert np.array_equal(
                *(runtime.backend.download(g.signatures) for g in (found, wanted))
            )
            assert list(found.features(runtime)) == list(wanted.features(runtime))
            read.clear()
