from envbuilder.analysis.prediction.source_builds import select_build_archs


def test_build_archs_are_limited_to_those_that_the_toolkit_supports():
    assert select_build_archs("11.1", ["sm_75", "sm_89", "sm_90"]) == ["7.5", "8.6"]
    assert select_build_archs("11.7", ["sm_89"]) == ["8.6"]
    assert select_build_archs("13.0", ["sm_70", "sm_120"]) == ["12.0"]
    assert select_build_archs("12.1", ["sm_120"]) == ["9.0"]
