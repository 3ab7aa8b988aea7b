import { Branch, Choice, host, Search } from "logitbox-sdk/assembly";

/** Takes the best token each time, or draws. It tries each on a fork, and emits what it saw. */
export class Walk extends Search {
  draws: bool = false;
  /** First takes another token, and cuts it off again. */
  detours: bool = true;
  commits: bool = true;

  search(root: Branch): void {
    Branch.advance([root]);
    const top = root.best(2);
    if (top.length === 0) {
      this.fail(root.drawWith(0) ? "it drew a banned token" : "no token is allowed");
      return;
    }
    host.emit(top.map<f64[]>((own: Choice) => [own.token, own.logprob, own.score]));
    const last = root.drawWith(0.9999);
    host.emit<f64[]>([root.allowedMass(), f64(root.mayEnd()), last ? f64(last.token) : -1]);

    if (this.detours) {
      root.extend(top[top.length - 1].token);
      root.cut(0);
    }
    root.reseed(host.sample());

    let branch = root;
    while (!branch.hasEnded()) {
      Branch.advance([branch]);
      const choice = this.draws ? branch.draw() : branch.best(1)[0];
      const next = branch.fork();
      if (choice) next.extend(choice.token);
      branch.discard();
      branch = next;
      Branch.commitShared();
    }
    const end = branch.state();
    host.emit<f64[]>([end.length, end.logprob, end.score, end.ending, f64(end.isCutShort)]);
    host.emit(branch.tokens());
    if (this.commits) branch.commit();
  }
}
