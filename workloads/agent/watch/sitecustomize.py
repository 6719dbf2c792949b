"""Python imports this as it starts, in each process of a job that keeps the job's PYTHONPATH."""

import envbuilder_watch

envbuilder_watch.run_hidden_sitecustomize()
