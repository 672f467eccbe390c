"""OpenCL images: their formats, and copies to and from them."""

from __future__ import annotations

from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Problem, listing
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.support.dtypes import Numeric

_ORDERS = {1: cl.channel_order.R, 2: cl.channel_order.RG, 4: cl.channel_order.RGBA}
_CHANNELS = {
    "int8": cl.channel_type.SIGNED_INT8,
    "int16": cl.channel_type.SIGNED_INT16,
    "int32": cl.channel_type.SIGNED_INT32,
    "uint8": cl.channel_type.UNSIGNED_INT8,
    "uint16": cl.channel_type.UNSIGNED_INT16,
    "uint32": cl.channel_type.UNSIGNED_INT32,
    "float16": cl.channel_type.HALF_FLOAT,
    "float32": cl.channel_type.FLOAT,
}


def create_image(context: cl.Context, buffer: Buffer) -> cl.Image:
    device, element = context.devices[0], buffer.element
    assert isinstance(element, Numeric)
    if not device.image_support:
        raise Problem("image-format", f"{device.name} has no images", "use a plain buffer", place=buffer.place)
    flat = len(buffer.shape) == 2
    kind = cl.mem_object_type.IMAGE2D if flat else cl.mem_object_type.IMAGE3D
    offered = {
        (found.channel_order, found.channel_data_type)
        for found in cl.get_supported_image_formats(context, cl.mem_flags.READ_WRITE, kind)
    }
    wanted = (_ORDERS[element.lanes], _CHANNELS[element.scalar])
    if wanted not in offered:
        usable = [
            Numeric(scalar, lanes)
            for scalar, channel in _CHANNELS.items()
            for lanes, order in _ORDERS.items()
            if (order, channel) in offered
        ]
        message = f"{device.name} has no {len(buffer.shape)}-D images of {element}"
        remedy = f"it supports {listing(usable, 99)}" if usable else "use a plain buffer"
        raise Problem("image-format", message, remedy, place=buffer.place)
    largest = (
        (device.image2d_max_height, device.image2d_max_width)
        if flat
        else (device.image3d_max_depth, device.image3d_max_height, device.image3d_max_width)
    )
    if any(size > most for size, most in zip(buffer.shape, largest, strict=True)):
        message = f'"{buffer.name}" has shape {list(buffer.shape)}, but images on {device.name} reach {list(largest)}'
        raise Problem("device-limit", message, "make it smaller, or use a plain buffer", place=buffer.place)
    return cl.create_image(context, cl.mem_flags.READ_WRITE, cl.ImageFormat(*wanted), buffer.shape[::-1])


def create_sampler(context: cl.Context, sampler: op.Sampler) -> cl.Sampler:
    address = getattr(cl.addressing_mode, sampler.address.upper())
    return cl.Sampler(context, sampler.normalized, address, getattr(cl.filter_mode, sampler.filter.upper()))


def copy_image(queue: cl.CommandQueue, source: Any, target: Any, offset: int, image: Buffer, wait_for: Any) -> Any:
    """Copy a whole image. `offset` is in the side that is a plain buffer, if one is."""
    enqueue: Any = cl.enqueue_copy
    region = image.shape[::-1]
    origin = (0,) * len(region)
    if isinstance(source, cl.Image) and isinstance(target, cl.Image):
        return enqueue(queue, target, source, src_origin=origin, dest_origin=origin, region=region, wait_for=wait_for)
    return enqueue(queue, target, source, offset=offset, origin=origin, region=region, wait_for=wait_for)
