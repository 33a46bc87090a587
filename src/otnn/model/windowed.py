"""The base class of scorers whose encoder reads a limited number of tokens."""

from abc import abstractmethod

from otnn.encoder.tokens import Tokenizer, Tokens
from otnn.inference.scorer import Scorer, ScorerOutput
from otnn.inference.windows import score_in_windows


class WindowedScorer(Scorer):
    """Scores a long text in windows if `windowing` is set, and truncates it otherwise."""

    @property
    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def score_truncated(self, texts: list[str], tokens: Tokens | None = None) -> ScorerOutput:
        """Score the first tokens of each text. `tokens` is `tokenizer(texts)`, if that has been computed."""

    def score(self, texts: list[str]) -> ScorerOutput:
        if self.windowing is None:
            return self.score_truncated(texts)
        tokens = self.tokenizer(texts)
        token_counts = tokens.lengths + tokens.truncated
        if (token_counts <= self.windowing.whole_length).all():
            return self.score_truncated(texts, tokens)
        logits, truncated = score_in_windows(
            texts,
            token_counts,
            self.windowing,
            self.tokenizer.locate_tokens,
            lambda windows: self.score_truncated(windows).logits,
        )
        return ScorerOutput(logits, truncated)
