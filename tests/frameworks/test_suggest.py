from tests.integration.test_suggest import suggest as suggest


def test_verify_repairs_dgl_on_a_torch_that_it_was_not_built_for(suggest):
    [suggestion] = suggest("dgl==2.1.0 torch==2.2.2 --verify --runtime host --workload edge-loader")["suggestions"]
    assert {"dgl==2.1.0", "torch==2.2.1", "torchdata<=0.7.1"} <= set(suggestion["packages"])
    assert (suggestion["verified"], "nothing ran on a GPU" in suggestion["verification"]) == (True, True)


def test_verify_repairs_tensorflow_1_on_python_3_7(suggest):
    arguments = "tensorflow==1.13.1 --python 3.7 --gpu 'Titan RTX' --verify --runtime host --workload bidaf"
    [suggestion] = suggest(arguments)["suggestions"]
    assert {"tensorflow-gpu==1.13.1", "protobuf<3.21"} <= set(suggestion["packages"])
    assert (suggestion["verified"], "cudatoolkit=10.0" in suggestion["install"]) == (True, True)
