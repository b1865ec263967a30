"""Most runs in the tests plan on the same model, with the same prompts and seeds. Those images are made once."""

from zlib import crc32

from expunge.models import denoiser
from expunge.models.sampling import PLAIN, generate
from expunge.models.schedule import DiffusionSchedule

MADE = {}


def generate_once(model, batch, sampling, label=""):
    small = model.image_size <= 32 and isinstance(model.schedule, DiffusionSchedule)
    if not (small and batch.options is PLAIN and all(isinstance(each, str) for each in batch.triggers)):
        return generate(model, batch, sampling, label)
    weights = tuple(crc32(each.detach().float().cpu().contiguous().numpy()) for each in model.all_weights().values())
    how = model.dtype, model.device, denoiser._autocasting.get(), repr(model.schedule.scheduler.config)
    key = weights, how, sampling, *map(tuple, (batch.prompts, batch.seeds, batch.triggers))
    if key not in MADE:
        MADE[key] = generate(model, batch, sampling, label)
    return MADE[key].clone()
