- id: pipeline-check
  name: pipeline check
  description: Find mistakes in pipeline specs and their OpenCL kernels, with no device.
  entry: pipeline check
  language: python
  # A changed kernel or header can break any spec, so the paths come from `args`, not from the commit.
  args: [.]
  pass_filenames: false
  files: (?i)\.(toml|cl|h)$
