import { Branch, host, Search } from "logitbox-kit";

function assert(holds) {
  if (!holds) throw new Error("a branch's answer is wrong");
}

export default class Greedy extends Search {
  static description =
    "Takes the best token each time, after a detour through each call on a branch.";

  search(_sequence, root) {
    // The detour's assertions hold only where no other stage bans or rewinds.
    Branch.advance([root]);
    const detour = root.fork();
    detour.reseed(1);
    const drawn = detour.draw(0.5);
    assert(detour.draw() && detour.extend(drawn.token));
    assert(detour.tokens[0] === drawn.token && Math.abs(detour.state.score - drawn.score) < 1e-4);
    detour.cut(0);
    assert(!detour.tokens.length && root.mayEnd() && Math.exp(root.allowedMass()) > 0.99);
    detour.discard();
    let branch = root;
    while (!branch.hasEnded) {
      Branch.advance([branch]);
      branch = branch.fork();
      branch.extend(branch.best(2)[0].token);
      Branch.keepOnly([branch]);
      Branch.commitShared();
    }
    host.emit([branch.state.length, branch.state.ending, branch.state.isCutShort]);
    branch.commit();
  }
}
