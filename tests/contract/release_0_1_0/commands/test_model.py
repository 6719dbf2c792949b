
import os, unittest

class Model(unittest.TestCase):
    def test_forward(self):
        if os.environ["CUDA_VISIBLE_DEVICES"]:
            import train

    @unittest.skip("later")
    def test_backward(self):
        pass
