"""Runs the tests on other kernels and architectures, in QEMU."""
