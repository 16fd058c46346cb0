"""A graph that a pass can change in place."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from accelc.compiler.frontend.builder import Names
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.traversal import postorder
from accelc.golden.graph import Graph, Op, Shape, Slice


def live_ops(ops: Iterable[Op], outputs: Iterable[str]) -> tuple[Op, ...]:
    """Those that the outputs need, in running order."""
    by_name = {op.name: op for op in ops}
    names = postorder(outputs, lambda name: by_name[name].sources if name in by_name else ())
    return tuple(by_name[name] for name in names if name in by_name)


class Editor:
    """Keeps count of each tensor's readers. Being an output of the graph counts as one."""

    def __init__(self, model: ImportedModel) -> None:
        self.model = model
        self.inputs = dict(model.graph.inputs)
        self.ops = {op.name: op for op in model.graph.ops}
        self.names = Names([*self.inputs, *self.ops])
        self.readers = Counter([name for op in model.graph.ops for name in op.sources])
        self.readers.update(model.graph.outputs)
        self.aliases: dict[str, str] = {}

    def __iter__(self) -> Iterator[Op]:
        """The operations that were there at the start, in running order, each as it now is."""
        for name in [op.name for op in self.model.graph.ops]:
            if name in self.ops:
                op = self.ops[name]
                if any(source in self.aliases for source in op.sources):
                    op = self.ops[name] = replace(op, sources=tuple(map(self.resolve, op.sources)))
                yield op

    def resolve(self, name: str) -> str:
        while name in self.aliases:
            name = self.aliases[name]
        return name

    def shape(self, name: str) -> Shape:
        return self.inputs[name] if name in self.inputs else self.ops[name].shape

    def producer(self, op: Op, index: int = 0) -> Op | None:
        return self.ops.get(op.sources[index])

    def private_producer(self, op: Op, index: int = 0) -> Op | None:
        """The operation that makes a source, if nothing else reads it."""
        return self.producer(op, index) if self.readers[op.sources[index]] == 1 else None

    def sliced(self, name: str) -> tuple[Op | None, int]:
        """The operation that makes a tensor, looking through Slices, and the channel at which it starts."""
        op, start = self.ops.get(name), 0
        while isinstance(op, Slice):
            start += op.start
            op = self.producer(op)
        return op, start

    def put(self, op: Op) -> None:
        """Adds an operation, or replaces the one that has its name."""
        self.readers.update(op.sources)
        replaced = self.ops.get(op.name)
        self.ops[op.name] = op
        if replaced:
            self.release(replaced)

    def add(self, op: Op) -> str:
        """Adds an operation under a free name like its own."""
        name = self.names.fresh(op.name)
        self.put(replace(op, name=name))
        return name

    def bypass(self, op: Op, name: str) -> None:
        """Removes an operation. Its readers, which the iteration has yet to reach, read `name` instead."""
        self.aliases[op.name] = name
        self.readers[name] += self.readers.pop(op.name, 0)
        self.release(self.ops.pop(op.name))

    def release(self, op: Op) -> None:
        pending = list(op.sources)
        while pending:
            name = pending.pop()
            self.readers[name] -= 1
            if not self.readers[name] and name in self.ops:
                pending += self.ops.pop(name).sources

    def finish(self) -> ImportedModel:
        ports = tuple(replace(port, tensor=self.resolve(port.tensor)) for port in self.model.outputs)
        outputs = tuple(dict.fromkeys(port.tensor for port in ports))
        graph = Graph(self.inputs, live_ops(self.ops.values(), outputs), outputs)
        return replace(self.model, graph=graph, outputs=ports)
