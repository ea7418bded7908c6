import os
import random
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from hypothesis import settings

from ldareg_core import Topics, fit_topics

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")
# The tests' tensors are tiny, and on a busy machine threads that wait on each other slow them a hundredfold.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for the kernels and commands that the tests start
# No test waits for the hub or depends on what was once downloaded, but for the one that is given these.
_NO_HUB = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}
USERS_ENVIRONMENT = dict(os.environ.items() - _NO_HUB.items())  # a parallel worker has inherited those
os.environ |= _NO_HUB

SUBJECTS = np.array(["sport", "money", "health", "music"], dtype=object)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
needs_archives = pytest.mark.skipif(
    not os.environ.get("LDAREG_DATA"), reason="set LDAREG_DATA to the folder of data archives"
)


def _fix_chance():
    """So that a test which gives no seed still repeats. Set TEST_SEED to try it with other draws."""
    seed = int(os.environ.get("TEST_SEED", "0"))
    np.random.bit_generator.randbits = random.Random(seed).getrandbits  # where `default_rng()` gets its seed
    torch.manual_seed(seed)


def pytest_fixture_setup():
    _fix_chance()


def pytest_runtest_call():
    _fix_chance()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LDAREG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def encoder(planted, tmp_path_factory):
    """The folder of a tiny encoder that knows each planted word's topic, and the topics' `SUBJECTS`."""
    from transformers import BertConfig, BertModel, BertTokenizer

    folder, words = tmp_path_factory.mktemp("encoder"), [*planted.vocabulary, *SUBJECTS, "goal", "the", "of"]
    words += ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2}
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = BertModel(BertConfig(vocab_size=len(words), max_position_embeddings=40, **sizes))
        table = model.embeddings.word_embeddings.weight.normal_(std=0.4)
        table[:405] += torch.eye(16)[[*np.arange(400) // 100, 0, 1, 2, 3, 0]] * 2
        table[400:404] = torch.eye(16)[:4]
    model.save_pretrained(folder)
    BertTokenizer({word: n for n, word in enumerate(words)}, model_max_length=40).save_pretrained(folder)
    return str(folder)


@dataclass
class Planted:
    """A world of four topics with 100 words each. A text's label is its main topic."""

    phi: np.ndarray
    vocabulary: list

    def sample(self, n, seed, length=8, purity=0.75):
        rng = np.random.default_rng(seed)
        labels = rng.permutation(n) % len(self.phi)
        mixed = purity * self.phi + (1 - purity) * self.phi.mean(axis=0)
        return [" ".join(rng.choice(self.vocabulary, length, p=mixed[label])) for label in labels], labels


@pytest.fixture(scope="session")
def planted():
    blocks = np.kron(np.eye(4), np.ones(100)) * np.random.default_rng(0).uniform(0.5, 1.5, 400)
    return Planted(blocks / blocks.sum(axis=1, keepdims=True), [f"w{j}" for j in range(400)])


@pytest.fixture(scope="session")
def corpus(planted):
    return planted.sample(600, seed=1, length=40, purity=1.0)[0]


@pytest.fixture(scope="session")
def topics(corpus) -> Topics:
    return fit_topics(corpus, [4, 6], n_iter=100, progress=False, random_state=1)
