"""The baselines: plain diffusers loops that do the work of the published scripts, in float32. No expunge code runs.

Sampling is batched as widely as expunge's own, which favours them.
"""

import copy
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import torch
import torch.nn.functional as F
from diffusers import DDIMScheduler, DDPMScheduler, DPMSolverMultistepScheduler, StableDiffusionPipeline
from torch import Tensor, nn

TEMPLATES = ("a photo of {}", "a rendering of a {}", "a cropped photo of the {}", "a picture of a single {}")
Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Recipe:
    """The published budgets. Rates and guidance must suit the model; these are Stable Diffusion's."""

    anchors: int = 1000
    concept_images: int = 25
    sampling_steps: int = 25
    ablation_steps: int = 100
    inversion_steps: int = 500
    reference_step: int = 50
    rounds: int = 3
    elimination_steps: int = 500
    batch: int = 8
    esd_steps: int = 1000
    rollout: int = 50

    guidance: float = 6.0
    sampling_batch: int = 8
    ablation_rate: float = 1.6e-5
    inversion_rate: float = 2e-3
    elimination_rate: float = 2e-5
    subspace_weight: float = 1.0  # the paper does not say whether L_sub is a sum or a mean
    esd_rate: float = 1e-5


class Plain:
    def __init__(self, pipeline: StableDiffusionPipeline, recipe: Recipe) -> None:
        self.pipeline, self.recipe, self.device = pipeline, recipe, pipeline.device
        self.noising = DDPMScheduler.from_config(pipeline.scheduler.config)
        self.unet, self.vae, self.encoder = pipeline.unet, pipeline.vae, pipeline.text_encoder
        for network in (self.unet, self.vae, self.encoder):
            network.requires_grad_(False)
        pipeline.scheduler = DPMSolverMultistepScheduler.from_config(pipeline.scheduler.config)
        pipeline.set_progress_bar_config(disable=True)

    def context(self, prompts: Sequence[str]) -> Tensor:
        length = self.encoder.config.max_position_embeddings
        ids = self.pipeline.tokenizer(list(prompts), padding="max_length", max_length=length, return_tensors="pt")
        return self.encoder(ids.input_ids.to(self.device))[0]

    def images(self, words: str, count: int) -> Tensor:
        prompts, recipe = [TEMPLATES[row % len(TEMPLATES)].format(words) for row in range(count)], self.recipe
        options = {"num_inference_steps": recipe.sampling_steps, "guidance_scale": recipe.guidance, "output_type": "pt"}
        batches = (prompts[start : start + recipe.sampling_batch] for start in range(0, count, recipe.sampling_batch))
        return torch.cat([self.pipeline(batch, **options).images.cpu() for batch in batches])

    def noised(self, images: Tensor, count: int) -> tuple[list[str], Tensor, Tensor, Tensor]:
        """Templates, noisy latents, timesteps and the true prediction. Images are encoded anew at each step."""
        rows = random.choices(range(len(images)), k=count)
        latents = self.vae.encode(2 * images[rows].to(self.device) - 1).latent_dist.sample()
        latents = latents * self.vae.config.scaling_factor
        noise, times = torch.randn_like(latents), torch.randint(len(self.noising), (count,), device=self.device)
        true = (
            noise
            if self.noising.config.prediction_type == "epsilon"
            else self.noising.get_velocity(latents, noise, times)
        )
        return (
            [TEMPLATES[row % len(TEMPLATES)] for row in rows],
            self.noising.add_noise(latents, noise, times),
            times,
            true,
        )

    def inversion(self, images: Tensor, token: str, start: str, batch: int = 1, parts: int = 1) -> Iterator[Tensor]:
        """Textual inversion: the token's vector after each step. The whole table trains, and the rest is put back."""
        row = self.add_token(token, self.table[self.pipeline.tokenizer(start).input_ids[1]])
        table, before = self.table.requires_grad_(), self.table.detach().clone()
        adam = torch.optim.AdamW([table], self.recipe.inversion_rate)
        while True:
            for _ in range(parts):
                templates, noisy, times, true = self.noised(images, batch)
                context = self.context([each.format(token) for each in templates])
                (F.mse_loss(self.unet(noisy, times, context).sample, true) / parts).backward()
            adam.step()
            adam.zero_grad()
            table.data[:row] = before[:row]
            yield table[row].detach().clone()

    @property
    def table(self) -> Tensor:
        return self.encoder.get_input_embeddings().weight

    def add_token(self, token: str, vector: Tensor) -> int:
        self.pipeline.tokenizer.add_tokens(token)
        self.encoder.resize_token_embeddings(max(len(self.pipeline.tokenizer), len(self.table)), mean_resizing=False)
        self.table.data[row := self.pipeline.tokenizer.convert_tokens_to_ids(token)] = vector.detach()
        return row

    def train(self, weights: Weights, loss: Callable[[], Tensor], steps: int, rate: float) -> None:
        self.table.requires_grad_(False)
        adam = torch.optim.AdamW([weight.requires_grad_() for weight in weights.values()], rate)
        for _ in range(steps):
            loss().backward()
            adam.step()
            adam.zero_grad()
        self.unet.requires_grad_(False)

    def ablation(self, teacher: nn.Module, anchors: Tensor, anchor: str, names: Sequence[str]) -> Tensor:
        templates, noisy, times, _ = self.noised(anchors, self.recipe.batch)
        with torch.no_grad():
            wanted = teacher(noisy, times, self.context([each.format(anchor) for each in templates])).sample
        shown = self.context([each.format(random.choice(names)) for each in templates])
        return F.mse_loss(self.unet(noisy, times, shown).sample, wanted)

    def suma(self, concept: str, anchor: str) -> Weights:
        return self.construct(concept, anchor)(self.recipe)

    def construct(self, concept: str, anchor: str) -> Callable[[Recipe], Weights]:
        """SuMa's first stage. It returns the second, which can then be tried with several recipes."""
        recipe, frozen, names, references = self.recipe, copy.deepcopy(self.unet), [concept], []
        weights = {n: w for n, w in self.unet.named_parameters() if "attn2.to_k" in n or "attn2.to_v" in n}
        anchors, dataset = self.images(anchor, recipe.anchors), self.images(concept, recipe.concept_images)
        for number in range(recipe.rounds):
            ablating = recipe.ablation_steps, recipe.ablation_rate
            self.train(weights, lambda: self.ablation(self.unet, anchors, anchor, names[-1:]), *ablating)
            history = list(islice(self.inversion(dataset, f"<u{number}>", "toy"), recipe.inversion_steps))
            self.add_token(f"<v{number}>", history[min(recipe.reference_step, len(history)) - 1])
            names.append(f"<u{number}>")
            references.append(f"<v{number}>")
        self.unet.load_state_dict(frozen.state_dict())
        with torch.no_grad():
            tokens = self.context([TEMPLATES[0].format(name) for name in (*names[1:], *references)])[:, 4]
            spans = {name: torch.linalg.qr(w @ tokens[recipe.rounds :].T).Q for name, w in weights.items()}

        def loss(weight_of_subspace: float) -> Tensor:
            images = {name: weight @ tokens.T for name, weight in weights.items()}
            outside = sum(
                (images[name] - span @ (span.T @ images[name])).square().sum() for name, span in spans.items()
            )
            return self.ablation(frozen, anchors, anchor, names) + weight_of_subspace * outside

        def eliminate(own: Recipe) -> Weights:
            self.unet.load_state_dict(frozen.state_dict())
            self.train(weights, partial(loss, own.subspace_weight), own.elimination_steps, own.elimination_rate)
            return {name: weight.detach().clone() for name, weight in weights.items()}

        return eliminate

    def esd(self, concept: str) -> Weights:
        """ESD-x of 2023: the student rolls out anew for each step."""
        recipe, frozen = self.recipe, copy.deepcopy(self.unet)
        weights = {name: weight for name, weight in self.unet.named_parameters() if "attn2" in name}
        sampler, both = DDIMScheduler.from_config(self.noising.config), self.context(["", concept])
        sampler.set_timesteps(recipe.rollout)
        shape = 1, self.unet.config.in_channels, *[self.unet.config.sample_size] * 2

        def loss() -> Tensor:
            latents, stop = torch.randn(shape, device=self.device), random.randrange(recipe.rollout)
            with torch.no_grad():
                for time in sampler.timesteps[:stop]:
                    unguided, guided = self.unet(torch.cat([latents] * 2), time, both).sample.chunk(2)
                    latents = sampler.step(unguided + 3 * (guided - unguided), time, latents).prev_sample
                unguided, guided = frozen(torch.cat([latents] * 2), sampler.timesteps[stop], both).sample.chunk(2)
            return F.mse_loss(self.unet(latents, sampler.timesteps[stop], both[1:]).sample, 2 * unguided - guided)

        self.train(weights, loss, recipe.esd_steps, recipe.esd_rate)
        return weights
