"""Average linkage on a graph of near neighbours, in time and memory that grow with the faces.

The mean squared distance between two groups follows from each one's centre and variance, so no
table of pairs is needed.
"""

import heapq
from collections.abc import Iterator

import faiss
import numpy as np
from numpy.typing import NDArray

from cookbook.vectors.embeddings import Floats

Numbers = NDArray[np.int64]

_NEIGHBOURS = 10
_EXACT_UP_TO = 2000  # groups that ask. More of them repay building a graph index
_LINKS, _BUILD_EFFORT, _SEARCH_EFFORT = 16, 48, 32
_CHUNK = 4096
# One face's distance is noisy and two large groups' is not, and their wrong merge costs the most.
# So the squared limit shrinks by up to this share, as the smaller group grows.
_CAUTION = 0.2


def group_faces(
    vectors: Floats,
    limit: float,
    start: Numbers | None = None,
    identities: Numbers | None = None,
    is_new: NDArray[np.bool_] | None = None,
) -> Numbers:
    """Return a group's number for each face.

    Groups merge, the nearest first, while the root mean square of their distances is within
    `limit`. Faces with one number in `start` begin together. `identities` has a row for each face:
    two that differ in a column, where neither has 0, stay apart. With `is_new`, only those faces
    and their groups look for neighbours.
    """
    count = len(vectors)
    numbers = np.arange(count) if start is None else np.unique(start, return_inverse=True)[1]
    if not count:
        return numbers
    identities = np.zeros((count, 0), np.int64) if identities is None else identities
    groups = _Groups(vectors, numbers, identities)
    asking = np.unique(numbers if is_new is None else numbers[is_new])
    while len(asking):
        asking = groups.merge_along(list(groups.neighbours(asking, limit**2)), limit**2)
    return np.array([groups.root(number) for number in numbers.tolist()])


class _Groups:
    def __init__(self, vectors: Floats, numbers: Numbers, identities: Numbers) -> None:
        sizes = np.bincount(numbers)
        self._centres = np.zeros((len(sizes), vectors.shape[1]), np.float32)
        np.add.at(self._centres, numbers, vectors)
        self._centres /= sizes[:, None]
        squares = np.bincount(numbers, np.einsum("ij,ij->i", vectors, vectors)) / sizes
        variances = np.maximum(squares - np.einsum("ij,ij->i", self._centres, self._centres), 0)
        known = np.zeros((len(sizes), identities.shape[1]), np.int64)
        np.maximum.at(known, numbers, identities)
        # Lists, as the merging reads one value at a time.
        self._sizes: list[int] = sizes.tolist()
        self._variances: list[float] = variances.tolist()
        self._identities = {at: known[at].tolist() for at in np.flatnonzero(known.any(1)).tolist()}
        self._parents = list(range(len(sizes)))

    def root(self, group: int) -> int:
        parents = self._parents
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    def neighbours(self, asking: Numbers, most: float) -> Iterator[tuple[float, int, int]]:
        """Yield the mean squared distance to each asking group's nearest, with the two groups."""
        alive = np.flatnonzero(np.arange(len(self._parents)) == self._parents)
        variances, width = np.array(self._variances, np.float32), self._centres.shape[1] + 1
        index: faiss.Index
        if len(asking) <= _EXACT_UP_TO:
            index = faiss.IndexFlatL2(width)
        else:
            index = faiss.IndexHNSWFlat(width, _LINKS)
            index.hnsw.efConstruction, index.hnsw.efSearch = _BUILD_EFFORT, _SEARCH_EFFORT
        # With its spread as one more coordinate, a group's variance counts in its distance.
        for some in np.split(alive, range(_CHUNK, len(alive), _CHUNK)):
            index.add(np.column_stack([self._centres[some], np.sqrt(variances[some])]))
        for own in np.split(asking, range(_CHUNK, len(asking), _CHUNK)):
            queries = np.pad(self._centres[own], ((0, 0), (0, 1)))
            squares, rows = index.search(queries, _NEIGHBOURS + 1)
            squares += variances[own, None]
            at, rank = np.nonzero((rows >= 0) & (squares <= most) & (alive[rows] != own[:, None]))
            ends = own[at].tolist(), alive[rows[at, rank]].tolist()
            yield from zip(squares[at, rank].tolist(), *ends, strict=True)

    def merge_along(self, edges: list[tuple[float, int, int]], most: float) -> Numbers:
        """Merge, and return the groups that grew. An edge is measured again when its turn comes."""
        heapq.heapify(edges)
        grown, waiting = set(), dict[tuple[int, int], float]()
        while edges:
            queued, a, b = heapq.heappop(edges)
            a, b = sorted((self.root(a), self.root(b)))
            if a == b or self._conflict(a, b):
                continue
            apart = self._centres[a] - self._centres[b]
            gap = float(apart @ apart)
            square = gap + self._variances[a] + self._variances[b]
            if square > most * (1 - _CAUTION * (1 - 1 / min(self._sizes[a], self._sizes[b]))):
                continue
            if square <= queued or not edges or square <= edges[0][0]:
                grown.add(self._merge(a, b, gap))
            elif waiting.get((a, b)) != square:  # two large groups have many edges between them
                waiting[a, b] = square
                heapq.heappush(edges, (square, a, b))
        return np.unique(np.array([*map(self.root, grown)], np.int64))

    def _conflict(self, a: int, b: int) -> bool:
        pairs = zip(self._identities.get(a, ()), self._identities.get(b, ()), strict=False)
        return any(first and second and first != second for first, second in pairs)

    def _merge(self, a: int, b: int, gap: float) -> int:
        self._sizes[a] += self._sizes[b]
        share = self._sizes[b] / self._sizes[a]
        self._centres[a] += share * (self._centres[b] - self._centres[a])
        within = (1 - share) * self._variances[a] + share * self._variances[b]
        self._variances[a] = within + share * (1 - share) * gap
        if known := self._identities.pop(b, None):
            self._identities[a] = [*map(max, known, self._identities.get(a, known))]
        self._parents[b] = a
        return a


def halves(vectors: Floats) -> NDArray[np.bool_]:
    """Mark the smaller of the two clusters that these faces fall into."""
    far = np.linalg.norm(vectors - vectors.mean(axis=0), axis=1).argmax()
    centred = vectors - vectors.mean(axis=0)
    side = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
    for _ in range(10):
        if side.all() or not side.any():
            return np.asarray(np.arange(len(vectors)) == far)
        near = (np.linalg.norm(vectors - vectors[s].mean(axis=0), axis=1) for s in (side, ~side))
        side = np.less(*near)
    return np.asarray(side if 2 * side.sum() <= len(side) else ~side)
