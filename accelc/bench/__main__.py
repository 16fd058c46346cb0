"""`python -m accelc.bench [MODEL.onnx...] [-- COMPILE OPTIONS]`."""

from pathlib import Path

import click

from accelc.bench.measure import measure
from accelc.bench.results import plot_layers, tables
from accelc.command import PATH
from accelc.compiler.files import replacing, write_text
from accelc.errors import CheckFailed, exiting_on_error
from accelc.models.export import export_model

NETWORKS: dict[str, float | None] = {"ecsmv3-yolo": 0.8} | dict.fromkeys(
    ("yolov3-tiny", "resnet18", "mobilenetv2", "yolo11n", "siri-yolo", "ga-yolo11", "msam-yolov5", "kpa-vit")
)
"""With the share of channels to keep, which gives ECSMv3-YOLO its published size."""
COMPARED_ENGINES = ("ecsmv3-yolo", "yolov3-tiny")


def _standard_runs(output: Path) -> list[tuple[Path, str]]:
    models = {name: export_model(name, output / f"{name}.onnx", keep=keep) for name, keep in NETWORKS.items()}
    comparisons = [(models[name], engines) for name in COMPARED_ENGINES for engines in ("gemm", "winograd")]
    return [(model, "auto") for model in models.values()] + comparisons


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, metavar="[MODEL.onnx...] [COMPILE OPTIONS]")
@click.option("--board", default="ax7z020", show_default=True)
@click.option("-o", "--output", type=PATH, default="build/bench", show_default=True)
@click.option(
    "--engines", multiple=True, default=["auto"], help="For the given models; repeat it to compare."
)
def main(arguments: tuple[str, ...], board: str, output: Path, engines: tuple[str, ...]) -> None:
    """Run the given ONNX files on the RTL, or else accelc's own networks."""
    count = next(
        (place for place, argument in enumerate(arguments) if argument.startswith("-")), len(arguments)
    )
    with exiting_on_error():
        runs = [(Path(model), choice) for model in arguments[:count] for choice in engines]
        results = []
        for model, choice in runs or _standard_runs(output):
            click.echo(f"{model.name}, --engines {choice}", err=True)
            folder = output / f"{model.stem}-{choice}"
            results.append(measure(model, folder, choice, ["--board", board, *arguments[count:]]))
            write_text(output / "results.md", tables(results))
        with replacing(output / "layers.png") as partial:
            plot_layers([result for result in results if result.engines == results[0].engines], partial)
        click.echo(f"{tables(results)}\nWrote {output / 'results.md'} and {output / 'layers.png'}")
        if failures := [failure for result in results for failure in result.verification.failures]:
            raise CheckFailed(failures[0])


if __name__ == "__main__":
    main()
