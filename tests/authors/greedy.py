import math
from dataclasses import dataclass

from logitbox_sdk import Branch, Search, Sequence, host


@dataclass
class Greedy(Search):
    """Takes the best token each time, after a detour through each call on a branch."""

    def search(self, sequence: Sequence, root: Branch) -> None:
        # The detour's assertions hold only where no other stage bans or rewinds.
        Branch.advance([root])
        detour = root.fork()
        detour.reseed(1)
        drawn = detour.draw(0.5)
        assert drawn and detour.draw() and detour.extend(drawn.token)
        assert detour.tokens == [drawn.token] and abs(detour.state.score - drawn.score) < 1e-4
        detour.cut(0)
        assert not detour.tokens and root.may_end() and math.exp(root.allowed_mass()) > 0.99
        detour.discard()
        while not root.has_ended:
            Branch.advance([root])
            root = root.fork()
            root.extend(root.best(2)[0].token)
            Branch.keep_only([root])
            Branch.commit_shared()
        host.emit([root.state.length, root.state.ending, root.state.is_cut_short])
        root.commit()
