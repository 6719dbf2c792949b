# Sourced before a user's command, which is $1. A failure on any line, in any pipe or in a background job fails it.
set -E -o pipefail
__envbuilder_failure_file=${ENVBUILDER_WATCH:-/dev/null}${ENVBUILDER_WATCH:+/failed-line}
__envbuilder_sends_signals=
[[ ! $1 =~ (^|[^[:alnum:]_-])p?kill(all)?[[:space:]] ]] || __envbuilder_sends_signals=1
# The pids of the background jobs that have not been waited for, indexed by the pid of their shell.
__envbuilder_jobs=()

# Calls of these two are inserted into the command: after an && list or a negation, and after each &.
__envbuilder_return() {
  __envbuilder_line=
  [[ $1 == 0 ]] || __envbuilder_line=$2
  return "$1"
}
__envbuilder_add_job() { __envbuilder_jobs[BASHPID]="${__envbuilder_jobs[BASHPID]-} ${!-} "; }

# Status 141 is a writer whose reader has closed the pipe. A subshell passes its status to its parent instead.
__envbuilder_record_failure() {
  __envbuilder_status=$1
  if [[ $1 != 141 && $BASHPID == "$$" ]]; then echo "$1 ${__envbuilder_line:-$2}" >"$__envbuilder_failure_file"; fi
  return "$1"
}
__envbuilder_abort() { [[ $__envbuilder_status == 141 ]] || exit "$__envbuilder_status"; }
__envbuilder_set_error_trap() {
  builtin trap "__envbuilder_record_failure \$? \$LINENO && :; $1
__envbuilder_abort" ERR
}
__envbuilder_set_error_trap ""

# The command's own ERR trap runs in addition to the one above.
trap() {
  builtin trap "$@" || return
  [[ ${1-} != -- ]] || shift
  case ${1-} in
    -[lpP]*) ;;
    - | [Ee][Rr][Rr]) [[ " ${*^^} " != *" ERR "* ]] || __envbuilder_set_error_trap "" ;;
    *) if [[ " ${*:2} " == *\ [Ee][Rr][Rr]\ * ]]; then __envbuilder_set_error_trap "$1"; fi ;;
  esac
}

__envbuilder_remove_job() {
  local jobs=${__envbuilder_jobs[BASHPID]-}
  __envbuilder_jobs[BASHPID]=${jobs// $1 / }
}

# Returns the job's status, or 0 if the command itself may have signalled the job.
__envbuilder_wait_for_job() {
  local status=0
  __envbuilder_remove_job "$1"
  builtin wait "$1" 2>/dev/null || status=$?
  [[ $status != 127 || ! ${__envbuilder_has_collected_job-} ]] || return 0
  [[ $status == 141 || ($__envbuilder_sends_signals && $status =~ ^1(29|30|37|43)$) ]] || return "$status"
}

# The built-in returns 0 with no operands, and otherwise only the status of the last.
wait() {
  local status=0 job IFS=$' \n' tracked=${__envbuilder_jobs[BASHPID]-}
  if [[ $# == 1 || ${1-} == -* ]]; then
    builtin wait "$@" || status=$?
    __envbuilder_remove_job "$1"
    # With an option or a job specification, it is unknown which pid was collected.
    if [[ $1 == [-%]* ]]; then
      __envbuilder_has_collected_job=1
      [[ $status == 0 ]] || __envbuilder_jobs[BASHPID]=
    fi
    return "$status"
  fi
  # Jobs that a sourced script started are known only to `jobs`.
  # shellcheck disable=SC2046,SC2086
  [[ $# != 0 ]] || set -- $(printf '%s\n' $tracked $(jobs -p) | sort -u)
  for job; do __envbuilder_wait_for_job "$job" || status=$?; done
  return "$status"
}

# A job that still runs, such as a server, is stopped with the step and is no failure.
__envbuilder_finish() {
  local job IFS=' '
  for job in ${__envbuilder_jobs[BASHPID]-}; do
    kill -0 "$job" 2>/dev/null || __envbuilder_wait_for_job "$job" || return
  done
}
