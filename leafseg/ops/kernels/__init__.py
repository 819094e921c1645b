"""Triton kernels, one file for each op. Nothing imports them until a kernel is to run."""
