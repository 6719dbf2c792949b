from envbuilder.matrix.spec.slurm import parse_time_limit


def test_time_limits_are_read_as_slurm_reads_them():
    forms = {"90": 90, "1:30": 2, "2:00:00": 120, "1-12": 2160, "1-0:30": 1470, "2-00:00:00": 2880, "infinite": None}
    assert {text: parse_time_limit(text) for text in forms} == forms
