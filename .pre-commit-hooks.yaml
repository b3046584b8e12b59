# Serial, because a fix may span files, and gradfix spreads its own work over the cores.
- id: gradfix-check
  name: gradfix check
  description: Report autograd mistakes in PyTorch code.
  entry: gradfix check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

- id: gradfix-apply
  name: gradfix apply
  description: Repair autograd mistakes in PyTorch code.
  entry: gradfix apply --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
