"""A build on the board's core."""

from collections.abc import Mapping

from accelc.boards.driver.arena import Arena, Tensor
from accelc.boards.driver.core import Core, Counts, PathLike
from accelc.boards.image_format import BoardImage
from accelc.errors import InputError
from accelc.golden.graph import Array
from accelc.hw.layout import pack_tensor


class Program:
    def __init__(self, image: BoardImage, index: int) -> None:
        record = image.tables["programs"][index]
        self.region, self.steps = record["region"], image.rows("steps", record["steps"])
        self.inputs, self.outputs = (
            [Tensor(image, tensor) for tensor in image.rows("tensors", record[name])]
            for name in ("inputs", "outputs")
        )


def read_programs(image: BoardImage) -> list[Program]:
    return [Program(image, index) for index in range(len(image.tables["programs"]))]


def load_programs(image: BoardImage, core: Core) -> None:
    for record in image.tables["programs"]:
        for file in (record["instructions"], record["weights"]):
            core.put(int(file["offset"]), image.file(file))


class BoardModel:
    """Loads the bitstream and the weights once, and then runs any number of frames. Close it afterwards."""

    def __init__(self, image: BoardImage, bitstream: PathLike | None = None) -> None:
        if refusal := image.text(image.header["refusal"]):
            raise InputError(refusal)
        self.image, self.programs, self.arena = image, read_programs(image), Arena(image)
        self.core = Core(image, bitstream)
        self.core.check_identity()
        self.core.allocate()
        load_programs(image, self.core)

    def run(self, inputs: Mapping[str, Array]) -> tuple[dict[str, Array], Counts]:
        """The model's outputs from its inputs, both by ONNX name. The counts are summed over its programs."""
        image, arena, core = self.image, self.arena, self.core
        for record in image.tables["inputs"]:
            arena.value(record)[...] = inputs[image.text(record["name"])]
        cycles = saturations = 0
        for program in self.programs:
            arena.run(program.steps)
            for tensor in program.inputs:
                words, clipped = arena.words(tensor)
                core.put(tensor.offset, pack_tensor(words))
                saturations += clipped
            counts = core.run(program.region)
            cycles, saturations = cycles + counts.cycles, saturations + counts.saturations
            for tensor in program.outputs:
                arena.store(tensor, tensor.unpack(core.get(tensor.offset, tensor.size)))
        arena.run(image.rows("steps", image.header["tail"]))
        typed = zip(image.tables["outputs"], image.description["output_types"], strict=True)
        outputs = {image.text(record["name"]): arena.value(record).astype(kind) for record, kind in typed}
        return outputs, Counts(cycles, saturations)

    def close(self) -> None:
        self.core.close()
