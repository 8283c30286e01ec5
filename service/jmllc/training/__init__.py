"""A training job: `job` runs it from files to a promoted version, and `pipeline` turns a dataset into a model."""
