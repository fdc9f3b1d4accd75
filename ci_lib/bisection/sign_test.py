"""A sequential sign test: whether one commit is worse than another, from rounds in which both ran.

It is a test by betting. Each round, a gambler bets that the later commit does worse than the earlier one. If the two
are alike the bets are fair, so by Ville's inequality the chance that the stake ever grows N-fold is at most 1 in N.
That holds whenever the test stops, whatever the noise is, and however the machine changes between rounds.
"""

# The stake is split between gamblers who bet these shares of their money. The bold one wins fast on a clear
# difference, and the careful one still wins on a noisy one.
_BET_SHARES = (0.95, 0.6, 0.3)
# Of two commits that fail equally often, the later fails while the earlier passes in at most one round in four.
_CERTAIN_FAILURE_PAYOUT = 4
_CERTAIN_FAILURE_STAKE = 0.4
# The commits count as alike once no more than this share of the stake is left.
_RUIN = 0.01


class SignTest:
    """With `of_failures`, one more gambler bets everything that the later commit always fails and the earlier never."""

    def __init__(self, odds: float, *, of_failures: bool) -> None:
        self.rounds = 0
        self._odds = odds
        self._on_certain_failure = _CERTAIN_FAILURE_STAKE if of_failures else 0.0
        self._money = dict.fromkeys(_BET_SHARES, (1 - self._on_certain_failure) / len(_BET_SHARES))

    def add(self, sign: int) -> None:
        """Add a round in which the later commit was worse (1), the earlier one was (-1), or neither was (0)."""
        self.rounds += 1
        self._on_certain_failure *= _CERTAIN_FAILURE_PAYOUT if sign > 0 else 0
        for share in _BET_SHARES:
            self._money[share] *= 1 + share * sign

    @property
    def shows_worse(self) -> bool:
        return self._total >= self._odds

    @property
    def is_decided(self) -> bool:
        return self.shows_worse or self._total <= _RUIN

    @property
    def _total(self) -> float:
        return self._on_certain_failure + sum(self._money.values())
