from envbuilder.execution.gpu_pool import GpuPool
from envbuilder.execution.gpus import Gpu
from envbuilder.execution.launcher import Launcher
from envbuilder.store.store import Store
from envbuilder.util.progress import Progress
from tests.support.driver import format_uuid
from tests.support.project import wait_until


def test_jobs_that_need_jit_compilation_run_last(tmp_path, monkeypatch):
    monkeypatch.setattr(GpuPool, "probe_gpu", lambda *_: None)
    monkeypatch.setattr(Gpu, "list_compute_pids", lambda _: [])
    store, gpu, order = Store(tmp_path), Gpu(0, format_uuid(0), "H100", "sm_90", "580"), []
    pool = GpuPool([gpu], Launcher(store, None), 0, Progress())
    with store.lock(gpu.uuid):
        jobs = [
            pool.submit("sm_90", lambda _, name=name: order.append(name), name == "old") for name in ("old", "a", "b")
        ]
    wait_until(lambda: all(job.done() for job in jobs))
    pool.close()
    assert order == ["a", "b", "old"]
