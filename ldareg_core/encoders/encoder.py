"""A sentence-transformers model, as a source of vectors for texts and for words."""

import functools
import hashlib
import threading
import warnings
from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from ldareg_core.encoders.store import Store
from ldareg_core.nn.devices import plain_torch, resolve_device
from ldareg_core.progress import progress_bar
from ldareg_core.threads import follow_load

MAX_PIECES = 32  # of one text, each as long as the encoder can read
_DEPTHS = (
    1 / 3,
    2 / 3,
)  # of the inner layers that are read. They know a text's form, and the last its subject.
_TEXTS_AT_A_TIME = 2048  # an interrupted run loses no more
_CHARACTERS = {"cpu": 6000, "other": 200_000}  # in a batch
_MAX_WHOLE_WORDS = 25_000
_PATIENCE = 5  # seconds for the hub to answer
_opening = threading.Lock()


class Encoder:
    """From `open_encoder`. A text's vector is `width` numbers of the model's own, then its layers'."""

    def __init__(self, name: str, model: Any) -> None:
        self.name, self.model, self.width = name, model.eval().float(), int(model.get_embedding_dimension())
        self._is_deep = hasattr(model[0], "auto_model")  # and not a plain table of word vectors
        self._prefix = "query: " * ("e5-" in Path(name).name.lower())  # as those models were trained
        self._lock = threading.RLock()  # the tokenizer cannot be shared by threads
        self._word_vectors: tuple[tuple[str, ...], NDArray] = (), np.empty(0)
        if self._is_deep:
            model[0].auto_model.config.output_hidden_states = True

    def encode(self, texts: Sequence[str], remember: bool = True) -> NDArray[np.float32]:
        """A long text is read in pieces, whose vectors are averaged."""
        with self._lock, plain_torch(), torch.no_grad():
            store = Store(self._identity) if remember else None
            found = store.read(dict.fromkeys(texts)) if store else {}
            missing = [text for text in dict.fromkeys(texts) if text not in found]
            with progress_bar(total=len(missing), desc="Encoding", unit=" texts", delay=1) as progress:
                for first in range(0, len(missing), _TEXTS_AT_A_TIME):
                    part = missing[first : first + _TEXTS_AT_A_TIME]
                    found |= (new := dict(zip(part, self._encode(part, progress), strict=True)))
                    if store:
                        store.write(new)
        return np.array([found[text] for text in texts], np.float32).reshape(len(texts), -1 if found else 0)

    def forward(self, pieces: Sequence[str]) -> Tensor:
        """One batch, with gradients."""
        device = self.model.device
        inputs = self.model.preprocess([self._prefix + piece for piece in pieces])
        inputs = {
            name: each.to(device) if isinstance(each, Tensor) else each for name, each in inputs.items()
        }
        # Autocast would keep its copies of the weights from one step of tuning to the next.
        keeps_copies = not torch.is_grad_enabled()
        with torch.autocast(device.type, torch.bfloat16, has_fast_half(device), keeps_copies):
            outputs = self.model(inputs)
        parts = [outputs["sentence_embedding"]]
        if layers := outputs.get("all_layer_embeddings"):
            mask = inputs["attention_mask"][..., None]
            parts += [(layers[round(depth * (len(layers) - 1))] * mask).sum(1) for depth in _DEPTHS]
        return torch.cat([F.normalize(part.float()) for part in parts], dim=1)

    def pieces(self, text: str) -> list[str]:
        """Of equal length, each short enough to be read whole."""
        limit = (self.model.max_seq_length or np.inf) - 8  # room for the markers and the prefix
        if not self._is_deep or len(text) <= limit:
            return [text]
        options = {"add_special_tokens": False, "return_offsets_mapping": True, "verbose": False}
        with self._lock:
            starts = [start for start, _ in self.model.tokenizer(text, **options)["offset_mapping"]]
        cuts = np.linspace(0, len(starts), int(-(-len(starts) // limit)) + 1).astype(int)[1:-1]
        pieces = [text[a:b] for a, b in pairwise([0, *(starts[cut] for cut in cuts), len(text)])]
        if len(pieces) > MAX_PIECES:
            warnings.warn(
                f"Of a text with over {MAX_PIECES * limit:,} tokens, the encoder reads {MAX_PIECES} evenly "
                "spread passages. All its words still count.",
                stacklevel=1,
            )
        return [pieces[n] for n in np.unique(np.linspace(0, len(pieces) - 1, MAX_PIECES).astype(int))]

    def word_vectors(self, words: Sequence[str]) -> NDArray[np.float32]:
        """The mean of each word's input embeddings. They serve as well as encoding each word, at no cost."""
        if not self._is_deep:
            return self.encode(words, remember=False)
        with self._lock:
            if self._word_vectors[0] != tuple(words):  # the folds of a cross-validation ask for the same
                ids = self.model.tokenizer([f" {word}" for word in words], add_special_tokens=False)[
                    "input_ids"
                ]
                ids = [[n for n in each if n != self.model.tokenizer.unk_token_id] for each in ids]
                table = self.model[0].auto_model.get_input_embeddings().weight.detach().cpu().float().numpy()
                lengths = np.array(list(map(len, ids)))
                cells = (1 / lengths.repeat(lengths), np.concatenate(ids), np.r_[0, lengths.cumsum()])
                means = sparse.csr_array(cells, (len(words), len(table)), np.float32)
                self._word_vectors = tuple(words), means @ table
            return self._word_vectors[1]

    @functools.cached_property
    def whole_words(self) -> list[str]:
        """Those that the encoder does not split, commonest first."""
        ids = self.model.tokenizer.get_vocab()
        tokens = sorted(ids, key=ids.get)
        if mark := next((mark for mark in "▁Ġ" if f"{mark}the" in ids), ""):  # it starts a word
            tokens = [token[1:] for token in tokens if token.startswith(mark)]
        return list(dict.fromkeys(token.lower() for token in tokens if token.isalpha()))[:_MAX_WHOLE_WORDS]

    def _encode(self, texts: list[str], progress: Any) -> NDArray[np.float16]:
        by_text = [self.pieces(text) for text in texts]
        pieces, counts = [piece for each in by_text for piece in each], np.array(list(map(len, by_text)))
        order = np.argsort([-len(piece) for piece in pieces], kind="stable")  # so that little is padded
        budget, parts, first = _CHARACTERS.get(self.model.device.type, _CHARACTERS["other"]), [], 0
        while first < len(order):
            batch = order[first : first + budget // (len(pieces[order[first]]) + 20) + 1]
            follow_load()
            parts.append(self.forward([pieces[n] for n in batch]).cpu().numpy())
            progress.update(
                (first + len(batch)) * len(texts) // len(order) - first * len(texts) // len(order)
            )
            first += len(batch)
        sums = np.add.reduceat(np.vstack(parts)[np.argsort(order)], counts.cumsum() - counts)
        return (sums / np.linalg.norm(sums[:, : self.width], axis=1, keepdims=True).clip(1e-9)).astype(
            np.float16
        )

    @functools.cached_property
    def checksum(self) -> str:
        """Of its weights, since another model may have taken its name or its folder."""
        digest = hashlib.sha256()
        for _, parameter in sorted(self.model.named_parameters()):
            digest.update(parameter.detach().flatten()[::97].cpu().float().numpy().tobytes())
        return digest.hexdigest()[:32]

    def copy(self) -> "Encoder":
        with self._lock:
            return Encoder(self.name, deepcopy(self.model))

    @property
    def _identity(self) -> str:
        """All that a text's vector depends on."""
        settings = (
            [each.get_config_dict() for each in [*self.model][1:]],
            self._prefix,
            self.model.max_seq_length,
        )
        return hashlib.sha256(f"{self.checksum} {settings} {_DEPTHS} {MAX_PIECES}".encode()).hexdigest()[:32]


def open_encoder(name: str, device: str = "auto") -> Encoder:
    """By its name on the Hugging Face hub, or its folder. It is fetched once, and none of its code is run."""
    with _opening:
        return _open(str(name), str(resolve_device(device)))


def has_fast_half(device: torch.device) -> bool:
    """Where the hardware has bfloat16, it is over twice as fast, and vectors change by about a thousandth."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@functools.lru_cache(maxsize=2)
def _open(name: str, device: str) -> Encoder:
    folder = Path(name).expanduser()
    source = str(folder) if folder.is_dir() else name if "/" in name else f"sentence-transformers/{name}"
    try:
        is_here = folder.is_dir() or _is_downloaded(source)
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        if is_here:
            disable_progress_bar()
        with plain_torch():
            return Encoder(name, SentenceTransformer(source, device=device, local_files_only=is_here))
    except Exception as error:  # the hub's client and the model's loaders raise many kinds
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise OSError(f"Cannot open or fetch the encoder {name}: {reason}") from error


def _is_downloaded(name: str) -> bool:
    """If not, it raises unless the hub answers at once. A download would try again for minutes."""
    import huggingface_hub as hub

    files = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")
    if all(
        any(isinstance(hub.try_to_load_from_cache(name, file), str) for file in group)
        for group in (files, ("tokenizer.json", "tokenizer_config.json"))
    ):
        return True
    hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json"), timeout=_PATIENCE)
    return False
