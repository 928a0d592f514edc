//! Pipelines, membership and sharding, and the commands that inspect a pipeline.
