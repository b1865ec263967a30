"""The Denoiser interface, its adapters and sampling."""
