"""Real feature vectors, made from Debian's packages at first use and then kept in a cache."""

import gzip
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Parts = dict[str, Floats]  # "points", "queries", and any other groups of queries

CACHE = Path(os.environ.get("ZNEAR_CACHE", Path.home() / ".cache" / "znear-bench"))
QUERIES = 1000


@dataclass
class VectorSet:
    name: str
    metric: str  # Under cosine every vector has unit length, so the peers may search by l2 or by inner product.
    make: Callable[[], Parts]
    cached: bool = True

    @cached_property
    def parts(self) -> Parts:
        if not self.cached:
            return self.make()
        path = CACHE / f"{self.name}.npz"
        if not path.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(".part.npz")
            np.savez(unfinished, **self.make())
            unfinished.rename(path)
        return dict(np.load(path))

    @property
    def dimension(self) -> int:
        return self.parts["points"].shape[1]


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), np.float32)


def sample(vectors: Floats, count: int) -> Floats:
    return vectors.take(np.random.default_rng(8).permutation(len(vectors))[:count], axis=0)


def sift() -> Parts:
    """The queries come from pictures that give nothing to the points."""
    import cv2  # type: ignore[import]

    listed = subprocess.check_output(["dpkg-query", "-L", "lomiri-wallpapers-16.04"], text=True).splitlines()
    found: dict[str, list[Floats]] = {"points": [], "queries": []}
    for path in sorted(path for path in listed if path.endswith((".jpg", ".png"))):
        descriptors = cv2.SIFT_create().detectAndCompute(cv2.imread(path, cv2.IMREAD_GRAYSCALE), None)[1]
        part = "queries" if re.search("Bridge|Dragonfly|sunset", path) else "points"
        if descriptors is not None:
            found[part].append(sample(descriptors, 46_000))  # No picture may make up most of the set.
    counts = {"points": 200_000, "queries": QUERIES}
    return {part: sample(np.unique(np.vstack(found[part]), axis=0), count) for part, count in counts.items()}


def pictures() -> Parts:
    def read(name: str) -> Floats:
        with gzip.open(f"/usr/share/datasets/fashion-mnist/{name}-images-idx3-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=16).reshape(-1, 784).astype(np.float32)

    queries = read("t10k")[:QUERIES]
    turned = np.rot90(queries.reshape(-1, 28, 28), axes=(1, 2)).reshape(-1, 784)
    return {"points": read("train"), "queries": queries, "turned": turned}


def dictionary_text() -> bytes:
    """One entry a line, in lower case, without pronunciations and bracketed notes."""
    files = [Path(f"/usr/share/dictd/{name}.dict.dz") for name in ("gcide", "wn")]
    text = b"\n".join(gzip.decompress(file.read_bytes()) for file in files).lower()
    text = re.sub(rb"\\[^\\\n]*\\|\[[^\]]*\]", b" ", text)
    return b"\n".join(b" ".join(re.findall(rb"[a-z]+", entry)) for entry in re.split(rb"\n(?=\S)", text))


def trained_words() -> Floats:
    """The commonest word comes first. One thread makes the training repeatable."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "text").write_bytes(dictionary_text())
        command = "fasttext skipgram -input text -output words -minCount 2 -epoch 3 -bucket 500000 -thread 1 -verbose 0"
        subprocess.run(command.split(), cwd=folder, check=True)
        return np.loadtxt(Path(folder, "words.vec"), np.float32, skiprows=1, usecols=range(1, 101))


def words() -> Parts:
    """Every other one of the commonest words is held out, and so are random words."""
    vectors = unit(trained_words())
    common = np.arange(1, 2 * QUERIES, 2)
    rest = sample(np.delete(vectors, common, axis=0)[: 100_000 + QUERIES], 100_000 + QUERIES)
    return {"points": rest[QUERIES:], "queries": rest[:QUERIES], "common": vectors[common]}


def whitened() -> Parts:
    """The words with equal variance in every direction, which leaves nothing to principal components."""
    points = WORDS.parts["points"]
    variances, axes = np.linalg.eigh(np.cov(points.T))
    mean = points.mean(axis=0)
    return {name: unit((part - mean) @ (axes / np.sqrt(variances))) for name, part in WORDS.parts.items()}


def isotropic() -> Parts:
    """Random directions, for exact search: no bound can prune them."""
    drawn = unit(np.random.default_rng(9).standard_normal((100_000 + QUERIES, 384), np.float32))
    return {"points": drawn[QUERIES:], "queries": drawn[:QUERIES]}


def made_up_queries(data: VectorSet) -> Parts:
    """Queries unlike the points: means of four unrelated queries, and queries with their coordinates out of order."""
    queries = data.parts["queries"]
    groups = {
        "blended": np.mean([np.roll(queries, shift, axis=0) for shift in range(4)], axis=0),
        "scrambled": np.ascontiguousarray(sample(queries.T, data.dimension).T),
    }
    return {name: unit(group) if data.metric == "cosine" else group for name, group in groups.items()}


WORDS = VectorSet("words", "cosine", words)
REAL_SETS = [
    VectorSet("sift", "l2", sift),
    VectorSet("pictures", "l2", pictures),
    WORDS,
    VectorSet("whitened", "cosine", whitened),
]
ISOTROPIC = VectorSet("isotropic-384", "cosine", isotropic)
