# Memory, disk and time.
# Sources: the messages of the kernel, libc, Docker, Kubernetes, Slurm, Ray, NCCL, the frameworks' allocators and
# this project's runner.
- match: |
    {cuda|hip|gpu} out of memory
    {cuda|cuda error|cuda failure|cuda failure #|cuda runtime error (#)|[cuda]|cudamalloc failed|cuda failed with error}{:|} out of memory
    {cuda|torch|cupy.cuda.memory}.outofmemoryerror
    cudaerrormemoryallocation
    cuda_error_out_of_memory
    allocator (gpu_@) ran out of memory
    oom when allocating tensor*gpu
    {resource_exhausted|resource exhausted}: {out of memory|failed to allocate}
    out of memory {allocating|while trying to allocate}
    no available memory for the cache blocks
    free memory on device*is less than desired gpu memory
    check failed: error == cudasuccess (2 vs. 0)
    not enough {gpu|video} memory
    cuda error # at *: out of memory
  causes: {gpu-out-of-memory: 0.92}
- match: |
    oom when allocating tensor
    resourceexhaustederror
    dst tensor is not initialized
    failed to allocate memory for requested buffer
    out of memory
  causes: {gpu-out-of-memory: 0.55, host-out-of-memory: 0.35}
- match: |
    defaultcpuallocator: {not enough memory|can t allocate memory}
    oom when allocating tensor*device:cpu
    unable to allocate * for an array with shape
    {^|_array}memoryerror{$|:}
    cannot allocate memory
    std::bad_alloc
    error: bad allocation
    {oom-kill|oom_kill|oomkilled|oom killer|oom-killer}
    out of memory: kill
    memory cgroup out of memory
    exceeded {job|step} memory limit
    {slurmstepd|srun}: error: *out of memory
    state*out_of_memory
    term_memlimit
    killed due to {the node running low on memory|memory pressure}
    the paging file is too small
    session crashed after using all available ram
    tried to allocate more memory than is available
    killed signal terminated program
    killed (program cc1plus)
    torch: not enough memory
    killed for want of memory
  causes: {host-out-of-memory: 0.9}
- match: |
    ^killed$
    #z killed$
    line #: # killed
    ] # killed
    {zsh|bash}: killed
    killed: 9
    {killed by|terminated with|terminated by|exited on|received} signal{:|} {killed|9|sigkill}
    {killed by |signal 9 (|signal 9: |signals.|signal: }sigkill
    {exit code|exit status|exitcode|exited with code|return code|non-zero code}{ :|:|=| =|} {137|-9}~
  causes: {host-out-of-memory: 0.6, time-limit: 0.1, arch-not-built: 0.05}
  but:
    - given: |
        stopped at the time limit
        due to time limit
      causes: {time-limit: 0.5}
- match: |
    dataloader worker (pid(s) *) exited unexpectedly
    a process in the process pool was terminated abruptly
    {the kernel appears to have died|kernel died}
  causes: {host-out-of-memory: 0.4, shared-memory: 0.35, native-crash: 0.15}
- match: |
    allocation of # exceeds #% of {free |}system memory
  level: warning
  causes: {host-out-of-memory: 0.4}

- match: |
    {insufficient|out of} shared memory
    unable to {write to|open shared memory object|resize} {file |}</torch_*{no space left on device|$}
    unable to mmap # bytes from file </torch_*$
    unable to allocate shared memory*$
    {/dev/shm|shared memory segment|shared_memory|semlock}*no space left on device
    {semlock|shared_memory.py}**no space left on device
    no space left on device*/dev/shm
    {failed to extend|error while creating shared memory segment} /dev/shm
    posix_fallocate failed*no space left on device
    couldn t open shared file mapping
    killed by signal: bus error
    not enough space in /dev/shm
    /dev/shm has only # bytes available
  causes: {shared-memory: 0.94, host-out-of-memory: 0.15, disk-full: 0.1}
- match: |
    bus error
    sigbus
    {exit code|exit status|exitcode}{ :|:|} {135|-7}~
  causes: {shared-memory: 0.6, disk-full: 0.15, native-crash: 0.1}
- match: |
    no space left on device
    {disk |}quota exceeded{$|:| (}
    errno {28|122}]
    enospc
    not enough {free |}{disk space|space on the disk}
    database or disk is full
    nospacelefterror
    you don t have enough free space in
    low on resource: ephemeral-storage
  causes: {disk-full: 0.88, shared-memory: 0.12}
- match: |
    pytorchstreamwriter failed writing file
    inline_container.cc*unexpected pos
    write(): fd # failed with
    oserror: # requested and # written
    file write failed
    basic_ios::clear: iostream error
  causes: {disk-full: 0.65}
- match: "[errno 5] input/output error"
  causes: {disk-full: 0.25}

- match: |
    stopped at the time limit
    due to time limit
    term_runlimit
    has exceeded the maximum execution time
  causes: {time-limit: 0.8}
