import unittest

from logitbox_sdk.testing import SIZE, Harness
from plugin import Sampler


class SamplerTest(unittest.TestCase):
    def test_the_last_token_loses_the_penalty(self):
        plugin = Harness(Sampler, {"penalty": 2}, [1])
        plugin.accept(7)
        self.assertEqual(plugin.step([0.0] * SIZE)[6:9], [0, -2, 0])
