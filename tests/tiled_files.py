"""A volume in each format, written and read with the format's own library."""

import re

import h5py
import mrcfile
import nibabel
import numpy as np
import tifffile
import zarr
from scipy import ndimage

VOLUME = np.random.default_rng(0).integers(0, 60_000, (37, 128, 130), "uint16")
RESULT = ndimage.maximum_filter(VOLUME, 3)
SPACING = (2.0, 0.5, 0.25)  # in micrometres
OUTPUTS = ["a.npy", "a.h5", "a.zarr", "a.ome.zarr", "a.ome.tif", "a.nii", "a.nii.gz", "a.mrc"]


def spec_writing(outputs):
    """Its input is volume.npy, and the outputs are all the same result."""
    buffers = "; ".join(f"out{n} = result" for n in range(len(outputs)))
    declared = "\n".join(
        f'buffers.out{n} = {{ output = "{name}", spacing = {list(SPACING)}, unit = "um" }}'
        for n, name in enumerate(outputs)
    )
    return f"""
        buffers.volume.input = "volume.npy"
        {declared}
        [[tasks]]
        use = "std:maximum"
        args = {{ src = "volume", dst = "result" }}
        [[tasks]]
        compute = "{buffers}"
    """


def write_volume(path):
    name = path.name
    if name.endswith(".npy"):
        np.save(path, VOLUME)
    elif name.endswith(".h5"):
        with h5py.File(path, "w") as file:
            data = file.create_dataset("data", data=VOLUME, chunks=(4, 64, 64), compression="gzip", compression_opts=1)
            data.attrs["element_size_um"] = SPACING
    elif name.endswith(".ome.zarr"):
        axes = [{"name": axis, "type": "space", "unit": "micrometer"} for axis in "zyx"]
        level = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": list(SPACING)}]}
        ome = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": [level]}]}
        zarr.create_group(path, attributes={"ome": ome}).create_array("0", data=VOLUME, chunks=(8, 128, 130))
    elif name.endswith(".zarr"):
        attributes = {"spacing": list(SPACING), "unit": "um"}
        zarr.create_array(path, data=VOLUME, chunks=(8, 128, 130), attributes=attributes, zarr_format=2)
    elif name.endswith(".ome.tif"):
        sizes = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", SPACING, strict=True)}
        tifffile.imwrite(path, VOLUME, ome=True, metadata={"axes": "ZYX", **sizes})
    elif ".nii" in name:
        image = nibabel.Nifti1Image(VOLUME, np.diag([*SPACING, 1]))
        image.header.set_xyzt_units("micron")
        nibabel.save(image, path)
    elif name.endswith(".mrc"):
        mrcfile.write(path, VOLUME, voxel_size=tuple(size * 1e4 for size in SPACING[::-1]))
    else:
        path.parent.mkdir()
        for z, plane in enumerate(VOLUME):
            tifffile.imwrite(path.with_name(name.replace("*", str(z))), plane)


def _read(path):
    """The values, and their spacing in micrometres."""
    name = path.name
    if name.endswith(".npy"):
        return np.load(path), None
    if name.endswith(".h5"):
        with h5py.File(path) as file:
            assert file["data"].attrs["unit"] == "um"
            return file["data"][...], file["data"].attrs["spacing"]
    if name.endswith(".ome.zarr"):
        group = zarr.open_group(path, mode="r")
        (image,) = group.attrs["ome"]["multiscales"]
        assert {axis["unit"] for axis in image["axes"]} == {"micrometer"}
        level = image["datasets"][0]
        return group[level["path"]][...], level["coordinateTransformations"][0]["scale"]
    if name.endswith(".zarr"):
        array = zarr.open_array(path, mode="r")
        assert array.attrs["unit"] == "um"
        return array[...], array.attrs["spacing"]
    if name.endswith(".ome.tif"):
        with tifffile.TiffFile(path) as file:
            return file.asarray(), [float(re.search(f'PhysicalSize{a}="(.*?)"', file.ome_metadata)[1]) for a in "ZYX"]
    if ".nii" in name:
        image = nibabel.load(path)
        assert image.header.get_xyzt_units()[0] == "micron"
        return np.asarray(image.dataobj), image.header.get_zooms()
    with mrcfile.open(path) as file:
        return file.data, np.array(file.voxel_size.item()[::-1]) / 1e4


def assert_written(path):
    values, spacing = _read(path)
    np.testing.assert_array_equal(values, RESULT, err_msg=path.name, strict=True)
    if spacing is not None:
        np.testing.assert_allclose(spacing, SPACING, rtol=1e-6, err_msg=path.name)
