"""`expunge reconstruct`: a 3D object from one picture, through the model's views."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ..files import atomically
from ..inputs.pictures import to_image
from ..multiview.angles import ring
from ..multiview.mesh import make_mesh
from ..multiview.reconstruction import reconstruct_from
from ..settings.layers import Changes, Choices
from .opening import Prediction, open_model
from .picture_run import picture_run

RENDERS = 12
MIN_SIZE = 128
FARTHEST = 2  # times the camera's distance, at a depth map's 65535


@dataclass(frozen=True)
class ReconstructResult:
    mesh: Path
    renders: tuple[Path, ...]
    depth_maps: tuple[Path, ...]


def reconstruct(
    model: str | Path,
    *,
    image: str | Path,
    out: str | Path,
    seed: int = 0,
    config: str | Path | None = None,
    prediction_type: Prediction | None = None,
    preset: str | Path | None = None,
    settings: Changes | None = None,
) -> ReconstructResult:
    """Write renders, depth maps and `mesh.glb` of the object in `image`."""
    checkpoint = open_model(model, config, prediction_type, settings)
    turns = ring(RENDERS)
    with picture_run({"job": "reconstruct"}, checkpoint, image, Choices(preset, settings), out, seed) as run:
        chosen = run.settings
        renders, depth_maps = (
            tuple(run.folder / f"{kind}-{turn % 360:03.0f}.png" for turn in turns.tolist())
            for kind in ("render", "depth")
        )
        result = ReconstructResult(run.folder / "mesh.glb", renders, depth_maps)
        if all(file.exists() for file in (result.mesh, *renders, *depth_maps)):
            return result
        volume = reconstruct_from(run.studio, run.picture, chosen.reconstruction, Path(image).stem)
        mesh = make_mesh(volume, chosen.reconstruction.distance)
        seen = volume.photograph(turns, chosen.views.elevation, max(checkpoint.picture_size, MIN_SIZE))
        depths = (seen.depth * 65535 / FARTHEST).round().numpy().astype("uint16")
        images = [*map(to_image, seen.pictures), *map(Image.fromarray, depths)]
        for file, each in zip((*renders, *depth_maps), images, strict=True):
            with atomically(file) as scratch:
                each.save(scratch, "PNG")
        with atomically(result.mesh) as scratch:
            scratch.write_bytes(mesh.export(file_type="glb"))
        return result
