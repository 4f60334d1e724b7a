"""The compiled sampler, and the Gymnasium environment over it."""
