//! Submits pipelines as cluster jobs, and reports on those jobs.
