"""The tests of the default tiers that take a runtime fixture, collected again for each container runtime."""

# ruff: noqa: F401
from tests.cli.test_inputs import test_a_command_can_write_its_outputs_on_every_run
from tests.cli.test_runtimes import (
    test_a_command_can_write_into_an_ignored_directory_and_skip_its_cpu_run,
    test_a_job_can_read_its_stack_under_a_strict_umask,
    test_a_job_sees_its_own_stack_and_cannot_change_it,
    test_an_interrupt_stops_the_job_and_keeps_what_finished,
    test_each_kind_of_termination_affects_only_its_own_result,
    test_no_job_outlives_a_killed_run,
    test_only_unchanged_passes_are_reused,
    test_the_recorded_command_reproduces_one_result,
)
from tests.cli.test_user_workloads import (
    test_the_suggested_shell_has_the_failed_jobs_environment,
    test_variables_secrets_and_data,
)
from tests.unit.execution.runtimes.test_launches import (
    shared,
    test_attach_allocates_a_terminal_and_forwards_ctrl_c,
    test_attach_reads_a_pipe_and_returns_the_status,
    test_run_returns_status_and_output_and_enforces_the_timeout,
    test_shared_memory_has_the_requested_size_or_is_an_error,
    test_variables_are_passed_verbatim_and_not_exposed,
)
