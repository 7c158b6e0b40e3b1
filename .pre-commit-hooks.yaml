- id: snugfit-check
  name: snugfit check
  description: Finds what would stop a batch job or overcharge it
  entry: recommend check .
  language: rust
  # A job is checked together with the files beside it, so it takes the whole repository.
  pass_filenames: false
