"""The optimisation loop, latent banks and token inversion."""
