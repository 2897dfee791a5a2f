"""The order in which the delegate looks at pairs of nodes.

It is not a fixed point: which pairs get merged depends on this order, so it is kept exactly.
"""

from collections import deque
from collections.abc import Callable, Iterable

from glfuse.ir.graph import Graph, N


def walk_pairs(graph: Graph[N], rewrite: Callable[[int, int], bool]) -> None:
    """Offer `rewrite` pairs A, B where B is A's only consumer and reads nothing but A.

    `rewrite` says whether it changed the graph.
    """
    queue: deque[int] = deque()
    queued: set[int] = set()
    # Only a rewrite can leave a reader of the inputs unqueued, so only its nodes are looked at.
    touched = {key for tensor in graph.inputs for key in graph.consumers(tensor)}
    input_order = {tensor: position for position, tensor in enumerate(graph.inputs)}

    def enqueue(keys: Iterable[int]) -> None:
        for key in keys:
            if key not in queued:
                queued.add(key)
                queue.append(key)

    def enqueue_roots() -> None:
        waiting = {key for key in touched if key in graph and key not in queued}
        read = {tensor for key in waiting for tensor in graph[key].inputs if tensor in input_order}
        touched.clear()
        if read and len(waiting) == 1:
            enqueue(waiting)
        else:
            for tensor in sorted(read, key=input_order.__getitem__):
                enqueue(key for key in graph.consumers(tensor) if key in waiting)

    def follow_chain(first: int) -> None:
        while readers := consumers_of(graph, first):
            second = readers[0]
            if len(readers) > 1 or not reads_only(graph, second, first):
                enqueue([*readers[1:2], second, *readers[2:]])
                return
            upstream = next(map(graph.producer, graph[first].inputs), None)
            if rewrite(first, second):
                queued.discard(first)
                touched.update((first, second))
                if upstream is None:
                    enqueue_roots()
                else:
                    queued.discard(upstream)
                    enqueue([upstream])
                return
            first = second

    enqueue_roots()
    while queue:
        if (key := queue.popleft()) in graph:
            follow_chain(key)


def consumers_of(graph: Graph[N], key: int) -> list[int]:
    readers = (reader for tensor in graph[key].outputs for reader in graph.consumers(tensor))
    return list(dict.fromkeys(readers))


def reads_only(graph: Graph[N], key: int, producer: int) -> bool:
    return all(graph.producer(tensor) == producer for tensor in graph[key].inputs)
