"""Average linkage on a graph of near neighbours, in time and memory that grow with the faces.

The mean squared distance between two groups follows from each one's centre and variance, so no
table of pairs is needed.
"""

import heapq
import math
from collections.abc import Iterator

import faiss
import numpy as np
from numpy.typing import NDArray

from cookbook.vectors.embeddings import Floats

Numbers = NDArray[np.int64]
Edge = tuple[float, int, int]  # the mean squared distance between two groups, and the two

_END: Edge = (math.inf, 0, 0)
_NEIGHBOURS = 10
_BLOCK = 4096  # groups that ask. More of them repay building a graph index
_LINKS, _BUILD_EFFORT, _SEARCH_EFFORT = 12, 40, 24
_CHUNK = 4096
# One face's distance is noisy and two large groups' is not, and their wrong merge costs the most.
# So the squared limit shrinks by up to this share, as the smaller group grows.
_CAUTION = 0.2
_SURE = 0.8  # of the limit. Up to here, merging by blocks changed no score on real faces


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
    if len(asking) > _BLOCK:
        # Within a block, all stays in the CPU's cache. Only sure merges are made there, as a face's
        # nearest may be in another. A library's few main people then leave few groups to index.
        sure = (_SURE * limit) ** 2
        for block in groups.blocks(asking):
            groups.merge_along(groups.neighbours(block, block, sure), sure)
        asking = np.unique([groups.root(number) for number in asking.tolist()])
    while len(asking):
        grown = groups.merge_along(groups.neighbours(asking, groups.alive(), limit**2), limit**2)
        asking = np.array(sorted(grown), np.int64)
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

    def alive(self) -> Numbers:
        return np.flatnonzero(np.arange(len(self._parents)) == self._parents)

    def blocks(self, groups: Numbers) -> list[Numbers]:
        """Cut across the widest direction, again and again, so that near groups share a block."""
        if len(groups) <= _BLOCK:
            return [groups]
        axis = _widest(self._centres[groups[:: 1 + len(groups) // _BLOCK]])
        ordered = groups[np.argsort(self._centres[groups] @ axis, kind="stable")]
        return [block for half in np.array_split(ordered, 2) for block in self.blocks(half)]

    def neighbours(self, asking: Numbers, among: Numbers, most: float) -> Iterator[Edge]:
        """Yield the edges from each asking group to its nearest, the shortest first."""
        index, found = self._index(among, exact=len(asking) <= _BLOCK), []
        for own in _chunks(asking):
            queries = np.pad(self._centres[own], ((0, 0), (0, index.d - self._centres.shape[1])))
            squares, rows = index.search(queries, _NEIGHBOURS + 1)
            squares += self._variances_of(own)[:, None]
            at, rank = np.nonzero((rows >= 0) & (squares <= most) & (among[rows] != own[:, None]))
            found.append((squares[at, rank], own[at], among[rows[at, rank]]))
        del index
        squares, a, b = map(np.concatenate, zip(*found, strict=True))
        pairs = np.minimum(a, b) * len(self._parents) + np.maximum(a, b)
        _, once = np.unique(pairs, return_index=True)
        for some in _chunks(once[np.argsort(squares[once], kind="stable")]):
            yield from zip(*(column[some].tolist() for column in (squares, a, b)), strict=True)

    def _variances_of(self, groups: Numbers) -> Floats:
        return np.array([self._variances[group] for group in groups.tolist()], np.float32)

    def _index(self, groups: Numbers, *, exact: bool) -> faiss.Index:
        def points(some: Numbers) -> Floats:
            # With its spread as one more coordinate, a group's variance counts in its distance.
            rows = np.column_stack([self._centres[some], np.sqrt(self._variances_of(some))])
            return np.pad(rows, ((0, 0), (0, width - rows.shape[1])))

        width = self._centres.shape[1] // 16 * 16 + 16  # which faiss's quick kernels need
        index: faiss.Index = faiss.IndexFlatL2(width)
        if not exact:  # in half floats, so that more of it stays in the CPU's cache
            index = graph = faiss.IndexHNSWSQ(width, faiss.ScalarQuantizer.QT_fp16, _LINKS)
            graph.hnsw.efConstruction, graph.hnsw.efSearch = _BUILD_EFFORT, _SEARCH_EFFORT
            graph.train(points(groups[:_CHUNK]))
        for some in _chunks(groups):
            index.add(points(some))
        return index

    def merge_along(self, edges: Iterator[Edge], most: float) -> set[int]:
        """Merge, and return the groups that grew. An edge is measured again when its turn comes."""
        grown, waiting = set(), dict[tuple[int, int], float]()
        later, upcoming = [_END], next(edges, _END)  # a heap of the edges that have lengthened
        while (edge := min(later[0], upcoming)) is not _END:
            if edge is upcoming:
                upcoming = next(edges, _END)
            else:
                heapq.heappop(later)
            a, b = sorted((self.root(edge[1]), self.root(edge[2])))
            if a == b or (a in self._identities and self._conflict(a, b)):
                continue
            apart = self._centres[a] - self._centres[b]
            gap = float(apart @ apart)
            square = gap + self._variances[a] + self._variances[b]
            if square > most * (1 - _CAUTION * (1 - 1 / min(self._sizes[a], self._sizes[b]))):
                continue
            if square <= max(edge[0], min(later[0], upcoming)[0]):
                grown.add(self._merge(a, b, gap))
            elif waiting.get((a, b)) != square:  # two large groups have many edges between them
                waiting[a, b] = square
                heapq.heappush(later, (square, a, b))
        return set(map(self.root, grown))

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


def _chunks(numbers: Numbers) -> list[Numbers]:
    return np.split(numbers, range(_CHUNK, len(numbers), _CHUNK))


def _widest(vectors: Floats) -> Floats:
    centred = vectors - vectors.mean(axis=0)
    return np.asarray(np.linalg.eigh(centred.T @ centred)[1][:, -1])


def halves(vectors: Floats) -> NDArray[np.bool_]:
    """Mark the smaller of the two clusters that these faces fall into."""
    far = np.linalg.norm(vectors - vectors.mean(axis=0), axis=1).argmax()
    side = (vectors - vectors.mean(axis=0)) @ _widest(vectors) > 0
    for _ in range(10):
        if side.all() or not side.any():
            return np.asarray(np.arange(len(vectors)) == far)
        near = (np.linalg.norm(vectors - vectors[s].mean(axis=0), axis=1) for s in (side, ~side))
        side = np.less(*near)
    return np.asarray(side if 2 * side.sum() <= len(side) else ~side)
