"""Everything that talks to OpenCL: devices, programs, memory, transfers and the executor."""

from pipeline.runtime.device.environment import prepare_environment

# The drivers read their settings when they load, which any module here may bring about.
prepare_environment()
