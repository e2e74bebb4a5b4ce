"""Forwards to the build of ``_core.pyx`` for the instruction set in use."""

from srcl._runtime import kernel_forwarder

__getattr__ = kernel_forwarder("srcl", globals())
