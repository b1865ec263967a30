"""`expunge reconstruct`: a 3D object from one image, through the model's views."""

from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from ..files import atomically
from ..inputs.images import to_pillow
from ..models.opening import Prediction, open_model
from ..multiview.angles import ring
from ..multiview.mesh import make_mesh
from ..multiview.reconstruction import reconstruct_from
from ..runs.turntable import open_turntable_run
from ..settings.layers import Changes, Choices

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
    """Write renders, depth maps and `mesh.glb` of the object in `image`.

    Args:
        model: A bundled model's name, a checkpoint file, a diffusers folder or a hub id.
        image: An image of an object, on white or transparency.
        out: A new or empty folder. Called again with the same one, it resumes.
        seed: Seeds every random choice.
        config: For a single file of no standard architecture, its diffusers folder.
        prediction_type: "epsilon" or "v_prediction", in place of what the files state.
        preset: "paper", or a TOML file of settings.
        settings: Changes by section, such as `{"sampling": {"steps": 30}}`.
    """
    checkpoint = open_model(model, config, prediction_type, settings)
    turns = ring(RENDERS)
    with open_turntable_run({"job": "reconstruct"}, checkpoint, image, Choices(preset, settings), out, seed) as run:
        chosen = run.settings
        renders, depth_maps = (
            tuple(run.folder / f"{kind}-{turn % 360:03.0f}.png" for turn in turns.tolist())
            for kind in ("render", "depth")
        )
        result = ReconstructResult(run.folder / "mesh.glb", renders, depth_maps)
        if all(file.exists() for file in (result.mesh, *renders, *depth_maps)):
            return result
        volume = reconstruct_from(run.studio, run.image, chosen.reconstruction, Path(image).stem)
        mesh = make_mesh(volume, chosen.reconstruction.distance)
        seen = volume.photograph(turns, chosen.views.elevation, max(checkpoint.image_size, MIN_SIZE))
        depths = (seen.depth * 65535 / FARTHEST).round().numpy().astype("uint16")
        images = [*map(to_pillow, seen.images), *map(Image.fromarray, depths)]
        for file, each in zip((*renders, *depth_maps), images, strict=True):
            with atomically(file) as scratch:
                each.save(scratch, "PNG")
        with atomically(result.mesh) as scratch:
            scratch.write_bytes(mesh.export(file_type="glb"))
        return result
