"""Choosing a device, and computing on it in full precision."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import jax
from jax.sharding import Mesh

from bayesreg.runtime.threads import single_threaded_blas
from bayesreg.runtime.typing import DeviceLike

# The devices among which rows are being shared, along its axis "rows".
row_mesh = ContextVar[Mesh | None]("row_mesh", default=None)


def _local(platform: str) -> list[jax.Device]:
    jax.local_devices()  # a backend that fails to start says why here, and only once
    try:
        return jax.local_devices(backend=platform)
    except RuntimeError:  # JAX's way of saying that it has no such backend
        return []


def name_of(device: jax.Device) -> str:
    return f"{device.platform}:{device.id}"


def own(devices: Sequence[jax.Device]) -> tuple[jax.Device, ...]:
    """Those that this process drives."""
    return tuple(device for device in devices if device.process_index == jax.process_index())


def host() -> tuple[jax.Device, ...]:
    """The CPU, unless JAX was told to leave it out."""
    return tuple((_local("cpu") or jax.local_devices())[:1])


def choose(requested: DeviceLike | None, suits_gpu: bool) -> tuple[jax.Device, ...]:
    """The devices for `fit`'s `device`. With no request, the GPU if there is one and the work suits it."""
    if requested is None:
        return tuple(_local("gpu")[:1] if suits_gpu else ()) or host()
    if isinstance(requested, str):
        platform = requested.partition(":")[0]
        found = _local(platform) if platform in ("cpu", "gpu") else []
        named = [device for device in found if requested in (platform, name_of(device))]
        if not named:
            present = ", ".join(map(name_of, _local("cpu") + _local("gpu")))
            advice = ' A GPU needs pip install "bayesreg[cuda]".' * (platform == "gpu" and not found)
            raise ValueError(f"device={requested!r} is not among this process's devices: {present}.{advice}")
        return (named[0],)
    devices: tuple[jax.Device, ...] = tuple(requested) if isinstance(requested, Sequence) else (requested,)
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise TypeError(f'device must be "cpu", "gpu", a JAX device or a list of them, not {requested!r}')
    if len(set(devices)) < len(devices) or len({device.platform for device in devices}) > 1:
        raise ValueError("device must list different devices of one kind")
    if not own(devices):
        raise ValueError("device must include one of this process's own devices")
    return devices


def first_present(names: Sequence[str]) -> jax.Device:
    """The first of these devices that this process has, or else the CPU."""
    present = {name_of(device): device for device in _local(names[0].partition(":")[0])}
    return next((present[name] for name in names if name in present), None) or host()[0]


@contextmanager
def computing_on(names: Sequence[str]) -> Iterator[None]:
    """Double precision, no TF32 and BLAS on one thread, on the `first_present`.

    JAX keeps such settings for each thread.
    """
    device = first_present(names)
    # A CPU has no TF32, and asking it for the highest precision turns off its quickest products.
    precision = None if device.platform == "cpu" else "highest"
    with (
        jax.enable_x64(True),
        jax.default_matmul_precision(precision),
        jax.default_device(device),
        single_threaded_blas(),
    ):
        yield
